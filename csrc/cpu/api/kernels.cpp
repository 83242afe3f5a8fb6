// What the package's wrapped kernels and shared pools build on. Streams are handles here.
#include "cpu/api/arguments.h"
#include "cpu/api/functions.h"
#include "cpu/api/handles.h"
#include "cpu/compat/modes.h"
#include "cpu/compat/numpy.h"
#include "cpu/compat/storage_lease.h"
#include "cpu/device/cuda.h"
#include "cpu/export/exported.h"
#include "cpu/plan/plan.h"
#include "cpu/read/tensor.h"

#include <c10/core/InferenceMode.h>

namespace tc {
namespace {

Ref integer(int64_t value) {
  return checked(PyLong_FromLongLong(value));
}

bool is_scalar(PyObject* value) {
  return PyLong_CheckExact(value) || PyFloat_CheckExact(value) || PyBool_Check(value) ||
         value == Py_None || PyArray_IsScalar(value, Number);
}

bool fits_as_it_is(const at::Tensor& tensor, c10::DispatchKey backend, PyObject* dtypes) {
  return is_plain(tensor, backend) &&
         checked(PySet_Contains(dtypes, wrap_dtype(tensor.scalar_type()))) &&
         kernel_obstacle(tensor, tensor.element_size()) == Why::Unchanged;
}

// Why torch would not allow a write that autograd cannot see, with the way out. Null if it would.
const char* write_obstacle(const at::Tensor& tensor) {
  if (has_gradients(tensor)) {
    return "it requires grad, and autograd cannot follow the write; do that in an "
           "autograd.Function or a custom op, or under torch.no_grad()";
  }
  if (tensor.is_inference() && !c10::InferenceMode::is_enabled()) {
    return "it is an inference tensor, which is read-only outside of inference_mode(); clone() it "
           "first";
  }
  return nullptr;
}

// An ndarray over a host tensor, or the array that the library's `make` builds over a CUDA tensor.
Ref array_over(const at::Tensor& tensor, PyObject* make) {
  Ref owner = lease_storage(tensor.storage());
  ForeignView view;
  view_tensor(tensor, view);
  // torch allows any stride on an axis of length 1, and another library may take it for a gap.
  view.strides = c_strides(view.shape, item_size(view.dtype));
  if (!make) return view_as_ndarray(view, std::move(owner));
  return call(
      make, {owner.get(), checked(PyLong_FromVoidPtr(view.data)).get(),
             integer(tensor.nbytes()).get(), tuple_of(view.shape).get(),
             tuple_of(view.strides).get(), reinterpret_cast<PyObject*>(to_numpy_dtype(view.dtype)),
             integer(view.device.index()).get()});
}

// The common case of a wrapped call: numbers, and tensors that need no copy. For any other call it
// returns None without a side effect, and _kernels/arguments.py then copies or refuses.
Ref hand_over_plain(PyObject*, Call call) {
  static const Signature<4> signature("hand_over_plain", 3, 4,
                                      {"arguments", "written", "dtypes", "make"});
  const auto [arguments, written, dtypes, make] = signature.parse(call);
  if (!PyTuple_Check(arguments) || !PyTuple_Check(written)) {
    refuse(PyExc_TypeError, "hand_over_plain() takes tuples");
  }
  const Py_ssize_t count = PyTuple_GET_SIZE(arguments);
  const c10::DispatchKey backend = make ? c10::DispatchKey::CUDA : c10::DispatchKey::CPU;
  std::optional<c10::Device> device;
  for (Py_ssize_t i = 0; i < count; ++i) {
    PyObject* value = PyTuple_GET_ITEM(arguments, i);
    if (is_tensor(value)) {
      const at::Tensor& tensor = unwrap_tensor(value);
      if (!fits_as_it_is(tensor, backend, dtypes) || (device && *device != tensor.device()))
        return Ref::borrow(Py_None);
      device = tensor.device();
    } else if (!is_scalar(value)) {
      return Ref::borrow(Py_None);
    }
  }
  if (!device) return Ref::borrow(Py_None);

  c10::SmallVector<c10::VariableVersion, 4> versions;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(written); ++i) {
    const int64_t position = *parse_integer(PyTuple_GET_ITEM(written, i), "written");
    PyObject* value =
        position >= 0 && position < count ? PyTuple_GET_ITEM(arguments, position) : Py_None;
    if (!is_tensor(value) || write_obstacle(unwrap_tensor(value))) return Ref::borrow(Py_None);
    versions.push_back(impl_of(unwrap_tensor(value)).version_counter());
  }

  if (mode_active()) warn_if_tracing();
  const Ref arrays = checked(PyTuple_New(count));
  for (Py_ssize_t i = 0; i < count; ++i) {
    PyObject* value = PyTuple_GET_ITEM(arguments, i);
    Ref array = is_tensor(value) ? array_over(unwrap_tensor(value), make) : Ref::borrow(value);
    PyTuple_SET_ITEM(arrays.get(), i, array.release());
  }
  for (c10::VariableVersion& version : versions) {
    if (version.enabled()) version.bump();  // an inference tensor has none
  }
  return checked(PyTuple_Pack(2, integer(device->index()).get(), arrays.get()));
}

Ref why_not_writable(PyObject*, Call call) {
  static const Signature<1> signature("why_not_writable", 1, 1, {"t"});
  const char* obstacle =
      write_obstacle(expect_tensor(signature.parse(call)[0], "why_not_writable"));
  return obstacle ? checked(PyUnicode_FromString(obstacle)) : Ref::borrow(Py_None);
}

Ref on_device(PyObject*, Call arguments) {
  static const Signature<2> signature("on_device", 2, 2, {"device", "function"});
  const auto given = signature.parse(arguments);
  const DeviceIndex device = parse_index(given[0]);
  Ref result;
  cuda_if_built()->on_device(device, [&] { result = call(given[1]); });
  return result;
}

Ref allocate_block(PyObject*, Call call) {
  static const Signature<4> signature("allocate_block", 4, 4,
                                      {"size", "device", "stream", "stream_object"});
  const auto [size, index, handle, stream_object] = signature.parse(call);
  const DeviceIndex device = parse_index(index);
  const Stream stream = parse_handle(handle);
  const int64_t bytes = *parse_integer(size, "size");
  if (stream_object != Py_None) cuda_if_built()->keep_stream({stream, stream_object});
  // Without the GIL: the allocator may wait for the device, where a host function may need it.
  at::Tensor block = run_aten([&] { return cuda_if_built()->allocate(device, stream, bytes); });
  const Ref owner = lease_storage(block.storage());
  const Ref address = checked(PyLong_FromVoidPtr(block.mutable_data_ptr()));
  return checked(PyTuple_Pack(3, wrap_tensor(std::move(block)).get(), owner.get(), address.get()));
}

Ref keep_back(PyObject*, Call call) {
  static const Signature<3> signature("keep_back", 1, 3, {"block", "stream", "stream_object"});
  const auto [object, handle, stream_object] = signature.parse(call);
  const at::Tensor& block = expect_tensor(object, "keep_back");
  if (!block.is_cuda() || !cuda_if_built()) refuse(PyExc_ValueError, "this is no block of a pool");
  const Stream stream =
      handle ? parse_handle(handle) : cuda_if_built()->current_stream(block.device().index());
  cuda_if_built()->keep_back(block, {stream, stream_object});
  return Ref::borrow(Py_None);
}

Ref delay_stream(PyObject*, Call call) {
  static const Signature<3> signature("delay_stream", 3, 3, {"device", "stream", "milliseconds"});
  const auto [index, stream, milliseconds] = signature.parse(call);
  const DeviceIndex device = parse_index(index);
  cuda_if_built()->delay(device, parse_handle(stream),
                         std::chrono::milliseconds(*parse_integer(milliseconds, "milliseconds")));
  return Ref::borrow(Py_None);
}

}  // namespace

PyMethodDef* kernel_functions() {
  static PyMethodDef table[] = {
      method<hand_over_plain>("hand_over_plain",
                              "The device's index and the arguments with arrays for their tensors, "
                              "if all are scalars or tensors that a kernel can take. Else None."),
      method<why_not_writable>("why_not_writable", "Why autograd forbids a write, or None."),
      method<on_device>("on_device", "Call the function with the device current."),
      method<allocate_block>("allocate_block",
                             "Bytes of torch's allocator: their tensor, lease and address."),
      method<keep_back>(
          "keep_back", "Keep a block from reuse under a stream's queued work, by default torch's."),
      method<delay_stream>("delay_stream", "Make the stream's later work late."),
      from_pointer_function(),
      {}};
  return table;
}

}  // namespace tc
