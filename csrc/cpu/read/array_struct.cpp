// __array_struct__, the C form of the array interface.
#include "cpu/compat/numpy.h"
#include "cpu/read/readers.h"

namespace tc {

bool read_array_struct(Source& source, const ReadOptions&) {
  static constexpr const char* kProtocol = name_of(Protocol::ArrayStruct);
  const Ref capsule = ask_for(source.object(), Protocol::ArrayStruct);
  if (!capsule) return false;
  const auto fail = [&](PyObject* type, const auto&... why) {
    refuse(type, kProtocol, " of ", source.name(), " ", why...);
  };
  if (!PyCapsule_IsValid(capsule.get(), nullptr)) {
    fail(PyExc_ValueError, "is ", brief_repr(capsule.get()), ", but it must be an unnamed capsule");
  }
  const auto& fields =
      *static_cast<PyArrayInterface*>(PyCapsule_GetPointer(capsule.get(), nullptr));
  if (fields.two != 2) fail(PyExc_ValueError, "starts with ", fields.two, ", but 'two' must be 2");
  check_ndim(source, kProtocol, fields.nd);
  if (fields.nd > 0 && !fields.shape) fail(PyExc_ValueError, "has axes but no shape");
  const DType* row = find_dtype_by_kind(fields.typekind, fields.itemsize);
  if (!row) {
    refuse_dtype(kProtocol, " of ", source.name(), " has typekind '", fields.typekind,
                 "' and itemsize ", fields.itemsize, ", which is no torch dtype", kRemedy,
                 "cast the array to a numeric dtype first");
  }

  ForeignView& view = source.view;
  view.dtype = row->scalar;
  view.data = static_cast<char*>(fields.data);
  view.swapped = !(fields.flags & NPY_ARRAY_NOTSWAPPED);
  view.readonly = !(fields.flags & NPY_ARRAY_WRITEABLE);
  view.shape.assign(fields.shape, fields.shape + fields.nd);
  if (fields.strides) view.strides.assign(fields.strides, fields.strides + fields.nd);
  finish_view(source, kProtocol);
  const int order = fields.flags & (NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_F_CONTIGUOUS);
  if (!fields.strides && order == NPY_ARRAY_F_CONTIGUOUS) {
    view.strides = c_strides(Dims(view.shape.rbegin(), view.shape.rend()), row->size);
    std::reverse(view.strides.begin(), view.strides.end());
  }
  view.owner = Owner(checked(PyTuple_Pack(2, source.object(), capsule.get())));
  return true;
}

}  // namespace tc
