// Hands one host tensor to a consumer of DLPack's C exchange API, the fastest route into TVM.
// torch's own implementation of that API lets go of the memory when the tensor is resized.
#pragma once

#include "cpu/core/python.h"

#include <ATen/core/Tensor.h>

namespace tc {

// An object that offers the API, and from which a consumer can take the tensor once. The tensor
// must be plain, and of a dtype that find_dtype() knows.
Ref make_carrier(const at::Tensor& tensor);

}  // namespace tc
