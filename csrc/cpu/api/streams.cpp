// What tensorconv_ext._streams and _cuda_arrays build on. Streams are handles here.
#include "cpu/api/arguments.h"
#include "cpu/api/convert.h"
#include "cpu/api/functions.h"
#include "cpu/export/export_object.h"
#include "cpu/export/exported.h"

namespace tc {
namespace {

Stream parse_handle(PyObject* value) {
  const int64_t handle = *parse_integer(value, "stream");
  if (handle < 0 || !is_stream(handle)) refuse(PyExc_ValueError, handle, " is no CUDA stream");
  return handle;
}

const at::Tensor& expect_cuda_tensor(PyObject* object, const char* function) {
  const at::Tensor& tensor = expect_tensor(object, function);
  if (!tensor.is_cuda()) {
    refuse(PyExc_ValueError, function, "() takes a CUDA tensor, but this one is on ",
           tensor.device(), "; move it with cuda() first");
  }
  start_cuda(object);
  return tensor;
}

Ref share_writable(PyObject*, Call call) {
  static const Signature<1> signature("share_writable", 1, 1, {"x"});
  Request request;
  request.copy = Copy::Never;
  request.writable = true;
  request.follow_default_device = false;
  Source source(signature.parse(call)[0]);
  read(source, request);
  const Stream declared = source.view.stream;
  const Ref keeper = find_stream_keeper(declared);
  const Ref tensor = convert(source, request);
  return checked(Py_BuildValue("(OKO)", tensor.get(), static_cast<unsigned long long>(declared),
                               keeper ? keeper.get() : Py_None));
}

Ref order(PyObject*, Call call) {
  static const Signature<3> signature("order", 3, 3, {"t", "first", "then"});
  const auto [tensor, first, then] = signature.parse(call);
  const DeviceIndex device = expect_cuda_tensor(tensor, "borrow").device().index();
  const Stream earlier = parse_handle(first), later = parse_handle(then);
  if (sync_enabled(true)) cuda_if_built()->order(device, earlier, later);
  return Ref::borrow(Py_None);
}

Ref record_stream(PyObject*, Call call) {
  static const Signature<3> signature("record_stream", 2, 3, {"t", "stream", "keeper"});
  const auto [object, stream, keeper] = signature.parse(call);
  const at::Tensor& tensor = expect_cuda_tensor(object, "record_stream");
  cuda_if_built()->record_stream(tensor.storage(), {parse_handle(stream), keeper});
  return Ref::borrow(Py_None);
}

Ref export_to_stream(PyObject*, Call call) {
  static const Signature<3> signature("export_to_stream", 2, 3, {"t", "stream", "keeper"});
  const auto [tensor, stream, keeper] = signature.parse(call);
  return make_export(expect_cuda_tensor(tensor, "export"), {parse_handle(stream), keeper});
}

}  // namespace

PyMethodDef* stream_functions() {
  static PyMethodDef table[] = {
      method<share_writable>("share_writable",
                             "(tensor, declared stream or 0, its object or None)"),
      method<order>("order", "Make stream `then` wait for `first`, on the tensor's device."),
      method<record_stream>("record_stream", "Hold the tensor's memory for a stream's work."),
      method<export_to_stream>("export_to_stream", "export(), ordered and held for a stream."),
      {}};
  return table;
}

}  // namespace tc
