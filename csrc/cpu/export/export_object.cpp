#include "cpu/export/export_object.h"

#include "cpu/api/arguments.h"
#include "cpu/export/exported.h"
#include "cpu/export/pin.h"
#include "cpu/read/tensor.h"

#include <structmember.h>

namespace tc {
namespace {

void deallocate(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_ClearWeakRefs(self);
  exported_view(self).~ForeignView();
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

Ref dlpack(PyObject* self, Call call) {
  static const Signature<4> signature("__dlpack__", 0, 0,
                                      {"stream", "max_version", "dl_device", "copy"});
  const auto [stream, max_version, dl_device, copy] = signature.parse(call);
  return export_dlpack(self, stream, max_version, dl_device, parse_flag(copy, "copy"));
}

Ref dlpack_device(PyObject* self, Call call) {
  static const Signature<0> signature("__dlpack_device__", 0, 0, {});
  signature.parse(call);
  return export_dlpack_device(self);
}

// NumPy gets here for the dtypes that only ml_dtypes has, and for CUDA tensors.
Ref array(PyObject* self, Call arguments) {
  static const Signature<2> signature("__array__", 0, 2, {"dtype", "copy"});
  const auto [dtype, copy] = signature.parse(arguments);
  const ForeignView& view = exported_view(self);
  if (!view.device.is_cpu()) {
    refuse(PyExc_TypeError, "this export is on ", view.device, "; use to_numpy(t, force=True)");
  }
  Ref shared = view_as_ndarray(view, Ref::borrow(self));
  if (!dtype && !copy) return shared;
  static PyObject* const keywords = PyTuple_Pack(1, TC_NAME("copy"));
  PyObject* target = dtype ? dtype : Py_None;
  if (!copy) return call(import_attr("numpy", "asarray").get(), {shared.get(), target});
  return call(import_attr("numpy", "array").get(), {shared.get(), target, copy}, keywords);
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
  static PyMethodDef methods[] = {method<dlpack>("__dlpack__", nullptr),
                                  method<dlpack_device>("__dlpack_device__", nullptr),
                                  method<array>("__array__", nullptr),
                                  {}};
  static PyGetSetDef properties[] = {
      {"__array_interface__", getter<export_array_interface>, nullptr, nullptr, nullptr},
      {"__cuda_array_interface__", getter<export_cuda_array_interface>, nullptr, nullptr, nullptr},
      {}};
  static PyMemberDef members[] = {{"__weaklistoffset__", T_PYSSIZET,
                                   sizeof(ExportObject) - sizeof(PyObject*), READONLY, nullptr},
                                  {}};
  static const reprfunc repr = [](PyObject* self) { return getter<describe>(self, nullptr); };
  static PyType_Slot slots[] = {{Py_tp_dealloc, reinterpret_cast<void*>(deallocate)},
                                {Py_tp_repr, reinterpret_cast<void*>(repr)},
                                {Py_tp_methods, methods},
                                {Py_tp_getset, properties},
                                {Py_tp_members, members},
                                {Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)},
                                {}};
  static PyType_Spec spec{"tensorconv_ext.Export", sizeof(ExportObject), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  static PyObject* const type = checked(PyType_FromSpec(&spec)).release();
  return reinterpret_cast<PyTypeObject*>(type);
}

void order_consumer(const ForeignView& view, Stream consumer) {
  if (!sync_enabled(true)) return;
  Cuda& cuda = *cuda_if_built();
  const DeviceIndex device = view.device.index();
  const Stream current = cuda.current_stream(device);
  cuda.order(device, view.stream, consumer);
  if (current != view.stream) cuda.order(device, current, consumer);
}

Ref make_export(const at::Tensor& tensor, LastingStream consumer) {
  if (tensor.requires_grad()) {
    refuse(PyExc_BufferError, "cannot export this tensor: it requires grad; call detach() first");
  }
  Ref self = checked(PyType_GenericAlloc(export_type(), 0));
  ForeignView& view = *new (&exported_view(self.get())) ForeignView;
  check_exportable(tensor);
  view.owner = Owner::of(std::make_unique<Pin>(tensor.storage()));
  view_tensor(tensor, view);
  if (!find_dtype(view.dtype)) {
    refuse(PyExc_TypeError, "no protocol has ", dtype_name(view.dtype), "; view it as uint8 first");
  }
  if (view.device.is_cpu()) return self;

  Cuda& cuda = start_cuda(self.get());
  view.stream = cuda.current_stream(view.device.index());
  if (consumer.handle != kNoStream) order_consumer(view, consumer.handle);
  // The CUDA interface names no consumer. The legacy default stream follows every blocking stream,
  // which is what CuPy and Numba make unless told otherwise.
  if (consumer.handle == kNoStream) consumer.handle = kLegacyStream;
  view.owner = cuda.hold(std::move(view.owner), view.device.index(), consumer);
  return self;
}

}  // namespace tc
