// A tensor's own memory, as a view. Stacks read tensors this way, and so do the exports.
#pragma once

#include "cpu/compat/torch_tensors.h"
#include "cpu/core/view.h"

namespace tc {

// For a plain tensor. The view gets no owner. Raises if the storage has shrunk under the tensor.
void view_tensor(const at::Tensor& tensor, ForeignView& view);

}  // namespace tc
