// Keeps a tensor as it was when resize_() is refused.
//
// torch sets the new shape first, and only then finds that the storage cannot grow. The tensor
// would reach past its memory, and the next read would crash. That concerns the storages that we
// import and those that an export freezes.
#include <ATen/core/Tensor.h>
#include <ATen/ops/resize_ops.h>
#include <torch/library.h>

namespace tc {
namespace {

const at::Tensor& resize_or_restore(c10::DispatchKeySet keys, const at::Tensor& self,
                                    c10::SymIntArrayRef size,
                                    std::optional<c10::MemoryFormat> format) {
  constexpr c10::DispatchKeySet kBelow(c10::DispatchKeySet::FULL_AFTER,
                                       c10::DispatchKey::BackendSelect);
  const auto resize = [&]() -> const at::Tensor& {
    return at::_ops::resize_::redispatch(keys & kBelow, self, size, format);
  };
  if (!self.has_storage() || self.storage().resizable() || !(self.is_cpu() || self.is_cuda()) ||
      self.layout() != c10::kStrided || self.is_nested() ||
      self.unsafeGetTensorImpl()->is_python_dispatch()) {
    return resize();
  }
  const at::DimVector shape(self.sizes()), strides(self.strides());
  try {
    return resize();
  } catch (const c10::Error&) {
    self.unsafeGetTensorImpl()->set_sizes_and_strides(shape, strides);
    throw;
  }
}

}  // namespace

// Every call passes this key just before its backend's kernel, and torch has no resize_ there.
TORCH_LIBRARY_IMPL(aten, BackendSelect, library) {
  library.impl("resize_", TORCH_FN(resize_or_restore));
}

}  // namespace tc
