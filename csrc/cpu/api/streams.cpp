// How the package's Python code converts and orders device arrays. Streams are handles here.
#include "cpu/api/convert.h"
#include "cpu/api/functions.h"
#include "cpu/api/handles.h"
#include "cpu/api/options.h"
#include "cpu/classify/classify.h"
#include "cpu/compat/cpython.h"
#include "cpu/compat/numpy.h"
#include "cpu/export/export_object.h"
#include "cpu/export/exported.h"

namespace tc {
namespace {

const at::Tensor& expect_cuda_tensor(PyObject* object, const char* function) {
  const at::Tensor& tensor = expect_tensor(object, function);
  if (!tensor.is_cuda()) {
    refuse(PyExc_ValueError, function, "() takes a CUDA tensor, but this one is on ",
           tensor.device(), "; move it with cuda() first");
  }
  start_cuda(object);
  return tensor;
}

// A device's index, or a CUDA tensor for its device.
DeviceIndex parse_place(PyObject* place, const char* function) {
  return PyLong_Check(place) ? parse_index(place)
                             : expect_cuda_tensor(place, function).device().index();
}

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

  Ref fields[] = {std::move(tensor), checked(PyBool_FromLong(plan.aliases() && !view.readonly)),
                  checked(PyLong_FromUnsignedLongLong(stream)),
                  stream_object ? std::move(stream_object) : Ref::borrow(Py_None)};
  Ref taken = checked(PyStructSequence_New(taken_type()));
  for (size_t i = 0; i < std::size(fields); ++i)
    PyStructSequence_SetItem(taken.get(), i, fields[i].release());
  return taken;
}

Ref share_writable(PyObject*, Call call) {
  static const Signature<1> signature("share_writable", 1, 1, {"x"});
  Request request = in_place_request();
  request.copy = Copy::Never;
  request.writable = true;
  return convert_to_taken(signature.parse(call)[0], request);
}

Ref take(PyObject*, Call call) {
  static const Signature<4> signature("take", 1, 4,
                                      {"x", option::dtype, option::device, option::copy});
  Request request = in_place_request();
  PyObject* object = signature.parse(call, request)[0];
  return convert_to_taken(object, request);
}

Ref fit_for_kernel(PyObject*, Call call) {
  static const Signature<3> signature("fit_for_kernel", 2, 3, {"t", "alignment", option::copy});
  Request request = in_place_request();
  const auto [tensor, alignment, copy] = signature.parse(call, request);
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

Ref stream_handle(PyObject*, Call call) {
  static const Signature<1> signature("stream_handle", 1, 1, {"number"});
  return checked(PyLong_FromUnsignedLongLong(parse_handle(signature.parse(call)[0])));
}

Ref current_stream(PyObject*, Call call) {
  static const Signature<1> signature("current_stream", 1, 1, {"place"});
  const DeviceIndex device = parse_place(signature.parse(call)[0], "current_stream");
  return checked(PyLong_FromUnsignedLongLong(cuda_if_built()->current_stream(device)));
}

Ref capturing(PyObject*, Call call) {
  static const Signature<1> signature("capturing", 1, 1, {"place"});
  const DeviceIndex device = parse_place(signature.parse(call)[0], "capturing");
  Cuda& cuda = *cuda_if_built();
  return checked(PyBool_FromLong(cuda.capturing(device, cuda.current_stream(device))));
}

Ref refuse_if_capturing(PyObject*, Call call) {
  static const Signature<3> signature("refuse_under_capture", 3, 3, {"place", "what", "way_out"});
  const auto [place, what, way_out] = signature.parse(call);
  if (Cuda* cuda = cuda_if_built(); cuda && (!is_tensor(place) || unwrap_tensor(place).is_cuda()))
    refuse_under_capture(*cuda, parse_place(place, "refuse_under_capture"), utf8(what),
                         utf8(way_out));
  return Ref::borrow(Py_None);
}

Ref order(PyObject*, Call call) {
  static const Signature<3> signature("order", 3, 3, {"place", "first", "then"});
  const auto [place, first, then] = signature.parse(call);
  const DeviceIndex device = parse_place(place, "order");
  const Stream earlier = parse_handle(first), later = parse_handle(then);
  if (sync_enabled(true)) cuda_if_built()->order(device, earlier, later);
  return Ref::borrow(Py_None);
}

Ref finish_for_host(PyObject*, Call call) {
  static const Signature<2> signature("finish_for_host", 2, 2, {"t", "first"});
  const auto [object, first] = signature.parse(call);
  const at::Tensor& tensor = expect_cuda_tensor(object, "borrow");
  Cuda& cuda = *cuda_if_built();
  const DeviceIndex device = tensor.device().index();
  const Stream current = cuda.current_stream(device);
  if (host_and_device_reach(tensor.const_data_ptr()) && sync_enabled(true) &&
      !cuda.capturing(device, current)) {
    cuda.order(device, parse_handle(first), current);
    cuda.synchronize(device);
  }
  return Ref::borrow(Py_None);
}

Ref record_stream(PyObject*, Call call) {
  static const Signature<3> signature("record_stream", 2, 3, {"t", "stream", "stream_object"});
  const auto [object, stream, stream_object] = signature.parse(call);
  const at::Tensor& tensor = expect_cuda_tensor(object, "record_stream");
  cuda_if_built()->record_stream(tensor.storage(), {parse_handle(stream), stream_object});
  return Ref::borrow(Py_None);
}

Ref export_to_stream(Call call) {
  static const Signature<3> signature("export_to_stream", 2, 3, {"t", "stream", "stream_object"});
  const auto [object, stream, given] = signature.parse(call);
  const at::Tensor& tensor = expect_cuda_tensor(object, "export");
  const Stream handle = parse_handle(stream);
  const Ref stream_object =
      given ? Ref::borrow(given) : find_stream_object(handle, tensor.device().index());
  return make_export(tensor, {handle, stream_object.get()});
}

Ref export_for_stream(PyObject*, Call call) {
  return export_to_stream(call);
}

Ref describe_for_stream(PyObject*, Call call) {
  const Ref exported = export_to_stream(call);
  const ForeignView& view = exported_view(exported.get());
  return checked(Py_BuildValue("(ONLOOO)", exported.get(), PyLong_FromVoidPtr(view.data),
                               static_cast<long long>(view.extent().end),
                               tuple_of(view.shape).get(), tuple_of(view.strides).get(),
                               to_numpy_dtype(view.dtype)));
}

Ref capsule_for_stream(PyObject*, Call call) {
  return export_capsule(export_to_stream(call));
}

Ref finish_releases(PyObject*, Call call) {
  static const Signature<1> signature("finish_releases", 1, 1, {"device"});
  const int64_t device = *parse_integer(signature.parse(call)[0], "device");
  if (Cuda* cuda = cuda_if_built(); cuda && device >= 0 && device < cuda->device_count()) {
    cuda->finish_releases(static_cast<DeviceIndex>(device));
  }
  return Ref::borrow(Py_None);
}

Ref dies_quietly_entry(PyObject*, Call call) {
  static const Signature<2> signature("dies_quietly", 2, 2, {"x", "base"});
  const auto [object, base] = signature.parse(call);
  if (!PyType_Check(base)) refuse(PyExc_TypeError, "dies_quietly() takes an object and a class");
  return checked(PyBool_FromLong(dies_quietly(object, reinterpret_cast<PyTypeObject*>(base))));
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

PyMethodDef* stream_functions() {
  static PyMethodDef table[] = {
      method<take>("take", "as_tensor() as a Taken. The default device is ignored."),
      method<share_writable>("share_writable", "The same for memory that is to be written to."),
      method<fit_for_kernel>("fit_for_kernel",
                             "The tensor, detached, or a copy that a kernel can take."),
      method<stream_handle>("stream_handle", "The number, checked. 0 gives the legacy stream."),
      method<current_stream>("current_stream", "torch's stream on a device, or on a tensor's."),
      method<capturing>("capturing", "Whether that stream is being captured into a graph."),
      method<refuse_if_capturing>("refuse_under_capture", "Raise if so. A host tensor passes."),
      method<order>("order", "Make stream `then` wait for `first`."),
      method<finish_for_host>(
          "finish_for_host",
          "If the host can reach the tensor's memory, wait for `first` and torch's stream."),
      method<record_stream>("record_stream", "Hold the tensor's memory for a stream's work."),
      method<export_for_stream>("export_for_stream",
                                "An export that is ordered and held for a stream."),
      method<describe_for_stream>(
          "describe_for_stream",
          "Such an export, with its address, size, shape, strides and dtype."),
      method<capsule_for_stream>("capsule_for_stream", "Such an export as a DLPack capsule."),
      method<finish_releases>("finish_releases", "Wait for the device's releases, and run them."),
      method<dies_quietly_entry>("dies_quietly",
                                 "Whether x is a `base` whose death runs no code of the user."),
      {}};
  return table;
}

}  // namespace tc
