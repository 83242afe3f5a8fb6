// How the package's Python code converts and orders device arrays. Streams are handles here.
#include "cpu/api/convert.h"
#include "cpu/api/functions.h"
#include "cpu/api/handles.h"
#include "cpu/classify/classify.h"
#include "cpu/compat/cpython.h"
#include "cpu/compat/numpy.h"
#include "cpu/export/export_object.h"
#include "cpu/export/exported.h"

namespace tc {
namespace {

// Converts, and also tells the producer's stream, which has to wait for the caller's later work.
Ref convert_to_taken(PyObject* object, const Request& request) {
  Source source(object);
  read(source, request);
  const Plan plan = make_plan(source, request);
  Ref tensor = carry_out(source, plan, request);
  const ForeignView& view = source.view;
  const Stream stream =
      unwrap_tensor(tensor.get()).device() == view.device ? view.stream : kNoStream;
  Ref stream_object = find_stream_object(stream, view.device.index());
  // The array may be given another stream, and then no longer keeps this one alive.
  if (!stream_object && stream > kPerThreadStream) {
    if (PyObject* stream_of = classify(source.object()).library->stream_of)
      stream_object = call(stream_of, {source.object()});
  }

  Ref fields[] = {std::move(tensor), to_python(plan.aliases() && !view.readonly), to_python(stream),
                  to_python(std::move(stream_object))};
  Ref taken = checked(PyStructSequence_New(taken_type()));
  for (size_t i = 0; i < std::size(fields); ++i)
    PyStructSequence_SetItem(taken.get(), i, fields[i].release());
  return taken;
}

// As take(), for memory that is to be written to.
TC_INTERNAL(Ref, share_writable, PyObject* object) {
  Request request = in_place_request();
  request.copy = Copy::Never;
  request.writable = true;
  return convert_to_taken(object, request);
}

// as_tensor() as a Taken. The default device is ignored.
TC_FUNCTION(take, "take(x, dtype=None, device=None, copy=None)", Request& request,
            PyObject* object) {
  request.follow_default_device = false;
  return convert_to_taken(object, request);
}

// The tensor, detached, or a copy that a kernel can take.
TC_FUNCTION(fit_for_kernel, "fit_for_kernel(t, alignment, copy=None)", Request& request,
            PyObject* tensor, PyObject* alignment) {
  request.follow_default_device = false;
  const at::Tensor& original = expect_tensor(tensor, "fit_for_kernel");
  check_has_memory(original);
  request.kernel_alignment =
      std::max<int64_t>(*parse_integer(alignment, "alignment"), original.element_size());
  request.keep_history = false;
  Ref result = convert(tensor, request);
  // torch allows any stride on an axis of length 1, and another library may take it for a gap.
  const at::Tensor& fit = unwrap_tensor(result.get());
  const Dims strides = c_strides(fit.sizes(), 1);
  if (fit.strides() == IntArrayRef(strides)) return result;
  return wrap_tensor(run_aten([&] { return fit.as_strided(fit.sizes(), strides); }));
}

// The number, checked. 0 gives the legacy stream.
TC_INTERNAL(Stream, stream_handle, Handle handle) {
  return handle;
}

// torch's stream on a device, or on a tensor's.
TC_INTERNAL(Stream, current_stream, Gpu gpu) {
  return gpu.cuda->current_stream(gpu.index);
}

// Whether torch's stream on the device is being captured into a graph.
TC_INTERNAL(bool, capturing, Gpu gpu) {
  return gpu.cuda->capturing(gpu.index, gpu.cuda->current_stream(gpu.index));
}

// Raises during a capture. A host tensor passes.
TC_INTERNAL(void, refuse_under_capture, PyObject* place, const char* what, const char* way_out) {
  if (Cuda* cuda = cuda_if_built(); cuda && (!is_tensor(place) || unwrap_tensor(place).is_cuda()))
    refuse_under_capture(*cuda, Gpu(place).index, what, way_out);
}

// Make stream `then` wait for `first`.
TC_INTERNAL(void, order, Gpu gpu, Handle first, Handle then) {
  if (sync_enabled(true)) gpu.cuda->order(gpu.index, first, then);
}

// If the host can reach the tensor's memory, wait for `first` and torch's stream.
TC_INTERNAL(void, finish_for_host, PyObject* object, Handle first) {
  const at::Tensor& tensor = expect_cuda_tensor(object, "borrow");
  Cuda& cuda = *cuda_if_built();
  const DeviceIndex device = tensor.device().index();
  const Stream current = cuda.current_stream(device);
  if (host_and_device_reach(tensor.const_data_ptr()) && sync_enabled(true) &&
      !cuda.capturing(device, current)) {
    cuda.order(device, first, current);
    cuda.synchronize(device);
  }
}

// Hold the tensor's memory for a stream's work.
TC_INTERNAL(void, record_stream, PyObject* object, Handle stream, Optional stream_object) {
  const at::Tensor& tensor = expect_cuda_tensor(object, "record_stream");
  cuda_if_built()->record_stream(tensor.storage(), {stream, stream_object});
}

// An export that is ordered and held for a stream.
TC_INTERNAL(Ref, export_for_stream, PyObject* object, Handle stream, Optional stream_object) {
  const at::Tensor& tensor = expect_cuda_tensor(object, "export");
  const Ref found = stream_object ? Ref::borrow(stream_object)
                                  : find_stream_object(stream, tensor.device().index());
  return make_export(tensor, {stream, found.get()});
}

// Such an export, with its address, size, shape, strides and dtype.
TC_INTERNAL(Ref, describe_for_stream, PyObject* object, Handle stream, Optional stream_object) {
  const Ref exported = py_export_for_stream(object, stream, stream_object);
  const ForeignView& view = exported_view(exported.get());
  return pack(exported, checked(PyLong_FromVoidPtr(view.data)), view.extent().end,
              tuple_of(view.shape), tuple_of(view.strides),
              Ref::borrow(reinterpret_cast<PyObject*>(to_numpy_dtype(view.dtype))));
}

// Such an export as a DLPack capsule.
TC_INTERNAL(Ref, capsule_for_stream, PyObject* object, Handle stream, Optional stream_object) {
  return export_capsule(py_export_for_stream(object, stream, stream_object));
}

// Wait for the device's releases, and run them.
TC_INTERNAL(void, finish_releases, int64_t device) {
  if (Cuda* cuda = cuda_if_built(); cuda && device >= 0 && device < cuda->device_count()) {
    cuda->finish_releases(static_cast<DeviceIndex>(device));
  }
}

// Whether x is a `base` whose death runs no code of the user.
TC_INTERNAL(bool, dies_quietly, PyObject* object, PyObject* base) {
  if (!PyType_Check(base)) refuse(PyExc_TypeError, "dies_quietly() takes an object and a class");
  return dies_quietly(object, reinterpret_cast<PyTypeObject*>(base));
}

}  // namespace

PyTypeObject* taken_type() {
  static PyStructSequence_Field fields[] = {
      {"tensor", nullptr},
      {"writable", "whether a write to the tensor reaches the source"},
      {"stream", "the handle of the producer's stream, or 0"},
      {"stream_object", "what keeps that stream alive, or None"},
      {}};
  static PyStructSequence_Desc description{"tensorconv_ext.Taken", nullptr, fields, 4};
  static PyTypeObject* const type = PyStructSequence_NewType(&description);
  if (!type) throw PythonError{};
  return type;
}

}  // namespace tc
