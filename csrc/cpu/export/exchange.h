// Hands one host tensor to a consumer of DLPack's C exchange API, the fastest route into TVM.
// torch's own implementation of that API lets go of the memory when the tensor is resized.
#pragma once

#include "cpu/core/python.h"

#include <ATen/core/Tensor.h>

namespace tc {

// An object that offers the API, and can be unloaded once. The tensor is plain, and its dtype has a
// row.
Ref make_carrier(const at::Tensor& tensor);

}  // namespace tc
