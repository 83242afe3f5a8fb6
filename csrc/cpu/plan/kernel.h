// What a foreign kernel can take as it is: plain, C-contiguous and aligned values.
#pragma once

#include "cpu/plan/plan.h"

namespace tc {

// Why::Unchanged if nothing is in the way. The tensor must be dense, and have memory.
inline Why kernel_obstacle(const at::Tensor& tensor, int64_t alignment) {
  if (tensor.is_conj() || tensor.is_neg()) return Why::LazyBits;
  if (!tensor.is_contiguous()) return Why::NotContiguous;
  const auto start = reinterpret_cast<uintptr_t>(tensor.storage().data());
  const uintptr_t address = start + tensor.storage_offset() * tensor.element_size();
  return tensor.numel() > 0 && address % alignment != 0 ? Why::Underaligned : Why::Unchanged;
}

}  // namespace tc
