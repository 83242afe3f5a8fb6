// What the package's wrapped kernels and shared pools build on. Streams are handles here.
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
             to_python(tensor.nbytes()).get(), tuple_of(view.shape).get(),
             tuple_of(view.strides).get(), reinterpret_cast<PyObject*>(to_numpy_dtype(view.dtype)),
             to_python(view.device.index()).get()});
}

// The common case of a wrapped call: numbers, and tensors that need no copy. For any other call it
// returns None without a side effect, and _kernels/arguments.py then copies or refuses.
// The result is the device's index, and the arguments with arrays in place of their tensors.
TC_INTERNAL(Ref, hand_over_plain, PyObject* arguments, PyObject* written, PyObject* dtypes,
            Optional make) {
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
        return {};
      device = tensor.device();
    } else if (!is_scalar(value)) {
      return {};
    }
  }
  if (!device) return {};

  c10::SmallVector<c10::VariableVersion, 4> versions;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(written); ++i) {
    const int64_t position = *parse_integer(PyTuple_GET_ITEM(written, i), "written");
    PyObject* value =
        position >= 0 && position < count ? PyTuple_GET_ITEM(arguments, position) : Py_None;
    if (!is_tensor(value) || write_obstacle(unwrap_tensor(value))) return {};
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
  return pack(device->index(), arrays);
}

// Why autograd forbids a write, or None.
TC_INTERNAL(Ref, why_not_writable, const at::Tensor& tensor) {
  const char* obstacle = write_obstacle(tensor);
  return obstacle ? checked(PyUnicode_FromString(obstacle)) : Ref();
}

// Call the function with the device current.
TC_INTERNAL(Ref, on_device, Gpu gpu, PyObject* function) {
  Ref result;
  gpu.cuda->on_device(gpu.index, [&] { result = call(function); });
  return result;
}

// Bytes of torch's allocator: their tensor, lease and address.
TC_INTERNAL(Ref, allocate_block, int64_t bytes, Gpu gpu, Handle stream, Optional stream_object) {
  if (stream_object) gpu.cuda->keep_stream({stream, stream_object});
  // Without the GIL: the allocator may wait for the device, where a host function may need it.
  at::Tensor block = run_aten([&] { return gpu.cuda->allocate(gpu.index, stream, bytes); });
  const Ref owner = lease_storage(block.storage());
  const Ref address = checked(PyLong_FromVoidPtr(block.mutable_data_ptr()));
  return pack(std::move(block), owner, address);
}

// Keep a block from reuse under a stream's queued work, by default torch's.
TC_INTERNAL(void, keep_back, const at::Tensor& block, Optional handle, Optional stream_object) {
  if (!block.is_cuda() || !cuda_if_built()) refuse(PyExc_ValueError, "this is no block of a pool");
  const Stream stream =
      handle ? Handle(handle) : cuda_if_built()->current_stream(block.device().index());
  cuda_if_built()->keep_back(block, {stream, stream_object});
}

// Make the stream's later work late.
TC_INTERNAL(void, delay_stream, Gpu gpu, Handle stream, int64_t milliseconds) {
  gpu.cuda->delay(gpu.index, stream, std::chrono::milliseconds(milliseconds));
}

}  // namespace

}  // namespace tc
