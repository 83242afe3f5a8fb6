// The Python type of what export() returns.
#include "cpu/api/arguments.h"
#include "cpu/api/functions.h"
#include "cpu/export/export_object.h"
#include "cpu/export/exported.h"

#include <structmember.h>

namespace tc {
namespace {

void deallocate(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_ClearWeakRefs(self);
  exported_view(self).~ForeignView();
  Py_XDECREF(reinterpret_cast<ExportObject*>(self)->consumers);
  type->tp_free(self);
  Py_DECREF(type);
}

template <Ref (*Make)(PyObject*)>
PyObject* getter(PyObject* self, void*) {
  return guarded([&] { return Make(self); });
}

int get_buffer(PyObject* self, Py_buffer* buffer, int flags) {
  buffer->obj = nullptr;
  buffer->obj = guarded([&] {
    export_buffer(self, buffer, flags);
    return Ref::borrow(self);
  });
  return buffer->obj ? 0 : -1;
}

Ref dlpack(PyObject* self, PyObject* stream, PyObject* max_version, PyObject* dl_device,
           PyObject* copy) {
  return export_dlpack(self, stream, max_version, dl_device, parse_flag(copy, "copy"));
}

// Consumers test for the method with hasattr(), so it exists only if Arrow can describe the tensor.
Ref arrow_array_method(PyObject* self) {
  // The interface lets a producer ignore the requested schema. The consumer then casts.
  static PyMethodDef definition = method<export_arrow_array>(
      "__arrow_c_array__", "__arrow_c_array__($self, requested_schema=None)");
  check_arrow_fits(exported_view(self));
  return checked(PyCFunction_New(&definition, self));
}

// NumPy calls __array__ only if the other protocols fail: for ml_dtypes' dtypes, and on CUDA.
Ref array(PyObject* self, PyObject* dtype, PyObject* copy) {
  const ForeignView& view = exported_view(self);
  if (!view.device.is_cpu()) {
    refuse(PyExc_TypeError, "this export is on ", view.device, kRemedy,
           "use to_numpy(t, force=True)");
  }
  Ref shared = view_as_ndarray(view, Ref::borrow(self));
  if (!dtype && !copy) return shared;
  static PyObject* const keywords = PyTuple_Pack(1, TC_NAME("copy"));
  PyObject* target = dtype ? dtype : Py_None;
  if (!copy) return call(import_attr("numpy", "asarray").get(), {shared.get(), target});
  return call(import_attr("numpy", "array").get(), {shared.get(), target, copy}, keywords);
}

// polars takes a value in a dict of columns for a scalar unless the value has a length.
Py_ssize_t length(PyObject* self) {
  const Dims& shape = exported_view(self).shape;
  if (!shape.empty()) return shape[0];
  PyErr_SetString(PyExc_TypeError, "an export of no axes has no len()");
  return -1;
}

// An export is always true. Without this slot, bool() would call length(), which may raise.
int is_true(PyObject*) {
  return 1;
}

Ref describe(PyObject* self) {
  const ForeignView& view = exported_view(self);
  return checked(
      PyUnicode_FromString(text("<export of a ", dtype_name(view.dtype), " tensor of shape ",
                                tuple_text(view.shape), " on ", view.device, ">")
                               .c_str()));
}

}  // namespace

PyTypeObject* export_type() {
  static PyMethodDef methods[] = {
      method<dlpack>(
          "__dlpack__",
          "__dlpack__($self, *, stream=None, max_version=None, dl_device=None, copy=None)"),
      method<export_dlpack_device>("__dlpack_device__", "__dlpack_device__($self)"),
      method<array>("__array__", "__array__($self, dtype=None, copy=None)"),
      // Pillow calls this for an array that has strides.
      method<export_bytes>("tobytes", "tobytes($self)\n--\n\nThe values in C order."),
      {}};
  static PyGetSetDef properties[] = {
      {"__array_interface__", getter<export_array_interface>, nullptr, nullptr, nullptr},
      {"__cuda_array_interface__", getter<export_cuda_array_interface>, nullptr, nullptr, nullptr},
      {"__arrow_c_array__", getter<arrow_array_method>, nullptr, nullptr, nullptr},
      {}};
  static PyMemberDef members[] = {{"__weaklistoffset__", T_PYSSIZET,
                                   sizeof(ExportObject) - sizeof(PyObject*), READONLY, nullptr},
                                  {}};
  static const reprfunc repr = [](PyObject* self) { return getter<describe>(self, nullptr); };
  static PyType_Slot slots[] = {{Py_tp_dealloc, reinterpret_cast<void*>(deallocate)},
                                {Py_tp_repr, reinterpret_cast<void*>(repr)},
                                {Py_mp_length, reinterpret_cast<void*>(length)},
                                {Py_nb_bool, reinterpret_cast<void*>(is_true)},
                                {Py_tp_methods, methods},
                                {Py_tp_getset, properties},
                                {Py_tp_members, members},
                                {Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)},
                                {}};
  static PyType_Spec spec{"tensorconv_ext.Export", sizeof(ExportObject), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  PyTypeObject*& type = ExportObject::type;
  if (!type) type = reinterpret_cast<PyTypeObject*>(checked(PyType_FromSpec(&spec)).release());
  return type;
}

}  // namespace tc
