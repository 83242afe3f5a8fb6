// A tensor's own memory, as a view. Stacks read tensors this way, and so do the exports.
#pragma once

#include "cpu/core/view.h"

#include <ATen/core/Tensor.h>
#include <c10/core/GradMode.h>

namespace tc {

// Whether its values are the bytes in its storage, on `backend`: it is dense, wraps nothing, and
// has no conjugate or negative bit.
inline bool is_plain(const at::Tensor& tensor, c10::DispatchKey backend) {
  constexpr c10::DispatchKeySet kAboveMemory{
      c10::DispatchKey::AutogradFunctionality, c10::DispatchKey::ADInplaceOrView,
      c10::DispatchKey::AutocastCPU, c10::DispatchKey::AutocastCUDA};
  return tensor.key_set() - kAboveMemory == c10::DispatchKeySet(backend);
}

inline bool is_plain(const at::Tensor& tensor) {
  return is_plain(tensor, c10::DispatchKey::CPU) || is_plain(tensor, c10::DispatchKey::CUDA);
}

// Whether an operator on it would be recorded, by backward or by forward mode.
inline bool has_gradients(const at::Tensor& tensor) {
  if (!tensor.unsafeGetTensorImpl()->autograd_meta()) return false;
  return (tensor.requires_grad() && c10::GradMode::is_enabled()) || tensor._fw_grad(0).defined();
}

// For a plain tensor. The view gets no owner. Raises if the storage has shrunk under the tensor.
void view_tensor(const at::Tensor& tensor, ForeignView& view);

}  // namespace tc
