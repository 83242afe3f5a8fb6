#include "cpu/core/error.h"
#include "cpu/core/numpy.h"
#include "cpu/core/torch_python.h"
#include "cpu/export/exported.h"

#include <c10/core/GradMode.h>

namespace tc {
namespace {

constexpr char kCapsuleName[] = "tensorconv_ext.memory";

// For an owner that came from export_view().
Ref capsule_of(Owner owner) {
  Ref capsule = checked(PyCapsule_New(owner.get(), kCapsuleName, [](PyObject* self) {
    const auto release = reinterpret_cast<ReleaseFn>(PyCapsule_GetContext(self));
    release(PyCapsule_GetPointer(self, kCapsuleName));
  }));
  PyCapsule_SetContext(capsule.get(), reinterpret_cast<void*>(owner.get_deleter()));
  owner.release();
  return capsule;
}

Ref share(const at::Tensor& tensor) {
  ForeignView view;
  export_view(tensor, view);
  if (!view.device.is_cpu()) {
    refuse(PyExc_BufferError, "cannot share a tensor on ", view.device,
           " with NumPy; pass force=True to copy it to the host");
  }
  return view_as_ndarray(view, capsule_of(std::move(view.owner)));
}

}  // namespace

Ref view_as_ndarray(const ForeignView& view, Ref base) {
  static_assert(sizeof(npy_intp) == sizeof(int64_t));
  PyArray_Descr* descr = to_numpy_dtype(view.dtype);
  Py_INCREF(descr);
  // Given no data, NumPy would allocate some.
  alignas(16) static char nothing[16];
  Ref array =
      checked(PyArray_NewFromDescr(&PyArray_Type, descr, static_cast<int>(view.shape.size()),
                                   reinterpret_cast<const npy_intp*>(view.shape.data()),
                                   reinterpret_cast<const npy_intp*>(view.strides.data()),
                                   view.data ? view.data : nothing, NPY_ARRAY_WRITEABLE, nullptr));
  checked(PyArray_SetBaseObject(as_ndarray(array.get()), base.release()));
  return array;
}

Ref to_numpy(PyObject* object, bool force) {
  const at::Tensor& tensor = expect_tensor(object, "to_numpy");
  if (!force && tensor.requires_grad() && c10::GradMode::is_enabled()) {
    refuse(PyExc_BufferError,
           "cannot export this tensor: it requires grad; call detach() or pass force=True");
  }
  const bool resolves = tensor.is_conj() || tensor.is_neg() || tensor._is_zerotensor();
  if (!force || tensor.is_meta() || (tensor.is_cpu() && !resolves)) return share(tensor);
  return share(run_aten([&] {
    const at::Tensor host = tensor.detach().cpu().resolve_conj().resolve_neg();
    return host._is_zerotensor() ? host.clone() : host;
  }));
}

}  // namespace tc
