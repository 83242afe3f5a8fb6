// Keeps a tensor as it was when resize_() or set_() is refused.
//
// torch sets the new shape first, and only then finds that the storage cannot grow. The tensor
// would reach past its memory, and the next read would crash. That concerns the storages that we
// import and those that an export freezes.
#include <ATen/core/Tensor.h>
#include <ATen/ops/resize_ops.h>
#include <ATen/ops/set_ops.h>
#include <torch/library.h>

namespace tc {
namespace {

constexpr c10::DispatchKeySet kBelow(c10::DispatchKeySet::FULL_AFTER,
                                     c10::DispatchKey::BackendSelect);

// Runs `change`, which gives the tensor a layout in `storage`.
void restore_if_refused(const at::Tensor& tensor, const c10::Storage& storage,
                        c10::function_ref<void()> change) {
  c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  if (!storage || storage.resizable() || !(tensor.is_cpu() || tensor.is_cuda()) ||
      !impl.has_storage() || tensor.is_nested() || impl.is_python_dispatch()) {
    return change();
  }
  const at::DimVector shape(tensor.sizes()), strides(tensor.strides());
  const int64_t offset = tensor.storage_offset();
  const c10::Storage before = tensor.storage();
  try {
    change();
  } catch (const c10::Error&) {
    if (!before.is_alias_of(tensor.storage())) impl.set_storage_keep_dtype(before);
    impl.set_sizes_and_strides(shape, strides, offset);
    throw;
  }
}

const at::Tensor& resize(c10::DispatchKeySet keys, const at::Tensor& self, c10::SymIntArrayRef size,
                         std::optional<c10::MemoryFormat> format) {
  restore_if_refused(self, self.unsafeGetTensorImpl()->unsafe_storage(),
                     [&] { at::_ops::resize_::redispatch(keys & kBelow, self, size, format); });
  return self;
}

at::Tensor& set(c10::DispatchKeySet keys, at::Tensor& self, c10::Storage storage,
                c10::SymInt offset, c10::SymIntArrayRef size, c10::SymIntArrayRef strides) {
  restore_if_refused(self, storage, [&] {
    at::_ops::set__source_Storage_storage_offset::redispatch(keys & kBelow, self, storage, offset,
                                                             size, strides);
  });
  return self;
}

}  // namespace

// Every call passes the BackendSelect key just before its backend's kernel, and torch registers
// neither resize_ nor set_ under that key.
TORCH_LIBRARY_IMPL(aten, BackendSelect, library) {
  library.impl("resize_", TORCH_FN(resize));
  library.impl("set_.source_Storage_storage_offset", TORCH_FN(set));
}

}  // namespace tc
