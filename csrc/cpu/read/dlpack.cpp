// DLPack: objects with __dlpack__, and versioned and legacy capsules.
#include "cpu/classify/classify.h"
#include "cpu/core/dlpack_abi.h"
#include "cpu/core/error.h"
#include "cpu/device/cuda.h"
#include "cpu/read/readers.h"

namespace tc {
namespace {

constexpr char kProtocol[] = "dlpack";

template <class Managed>
void call_deleter(void* payload) {
  auto* managed = static_cast<Managed*>(payload);
  if (managed->deleter) managed->deleter(managed);
}

template <class... Parts>
[[noreturn]] void fail(const Source& source, PyObject* type, const Parts&... why) {
  refuse(type, "the DLPack tensor of ", type_name(source.origin.get()), " ", why...);
}

// Whether a device type is CUDA's. Raises if it is not the host's either.
bool is_cuda(const Source& source, long type) {
  if (type == dlpack::kCuda || type == dlpack::kCudaManaged) return true;
  if (type == dlpack::kCpu || type == dlpack::kCudaHost) return false;
  constexpr std::pair<long, const char*> kOthers[] = {
      {4, "OpenCL"},     {7, "Vulkan"},  {8, "Metal"},   {9, "VPI"},     {10, "ROCm"},
      {11, "ROCm host"}, {14, "oneAPI"}, {15, "WebGPU"}, {16, "Hexagon"}};
  const char* name = "an unknown device";
  for (const auto& [code, known] : kOthers) name = code == type ? known : name;
  fail(source, PyExc_TypeError, "is on ", name, " (device type ", type,
       "); only CPU and CUDA memory is read, so use torch.from_dlpack or copy it to the host");
}

void read_tensor(Source& source, const dlpack::Tensor& tensor) {
  ForeignView& view = source.view;
  const bool on_cuda = is_cuda(source, tensor.device_type);
  check_ndim(source, kProtocol, tensor.ndim);
  if (tensor.ndim > 0 && !tensor.shape) fail(source, PyExc_ValueError, "has axes but no shape");
  const DType* row = tensor.lanes == 1 ? find_dtype_by_dlpack(tensor.code, tensor.bits) : nullptr;
  if (!row) {
    refuse_dtype("the DLPack tensor of ", type_name(source.origin.get()), " has a dtype with code ",
                 +tensor.code, ", ", +tensor.bits, " bits and ", tensor.lanes,
                 " lanes, which is no torch dtype; cast it first");
  }
  view.dtype = row->scalar;
  view.shape.assign(tensor.shape, tensor.shape + tensor.ndim);
  const bool empty = std::find(view.shape.begin(), view.shape.end(), 0) != view.shape.end();
  for (int axis = 0; tensor.strides && axis < tensor.ndim; ++axis) {
    int64_t stride = 0;
    if (__builtin_mul_overflow(tensor.strides[axis], row->size, &stride)) {
      if (view.shape[axis] > 1 && !empty)
        fail(source, PyExc_ValueError, "has strides that overflow");
      stride = 0;
    }
    view.strides.push_back(stride);
  }
  uintptr_t address = 0;
  if (tensor.data && __builtin_add_overflow(reinterpret_cast<uintptr_t>(tensor.data),
                                            tensor.byte_offset, &address)) {
    fail(source, PyExc_ValueError, "has a byte_offset that overflows");
  }
  view.data = reinterpret_cast<char*>(address);
  finish_view(source, kProtocol);
  if (!on_cuda) return;

  Cuda& cuda = start_cuda(source.origin.get());
  if (const auto found = view.data ? cuda.locate(view.data) : std::nullopt) {
    view.device = c10::Device(c10::kCUDA, found->device);
  } else if (empty && tensor.device_id >= 0 && tensor.device_id < cuda.device_count()) {
    view.device = c10::Device(c10::kCUDA, static_cast<DeviceIndex>(tensor.device_id));
  } else {
    fail(source, PyExc_ValueError, "names CUDA device ", tensor.device_id,
         ", but no device can reach its data");
  }
}

// The CUDA device that the producer says it is on, if any.
std::optional<DeviceIndex> ask_device(const Source& source) {
  const Ref method = optional_attr(source.object(), TC_NAME("__dlpack_device__"));
  if (!method) return std::nullopt;
  const Ref pair = call(method.get());
  int type = 0, index = 0;
  if (!PyTuple_Check(pair.get()) || !PyArg_ParseTuple(pair.get(), "ii", &type, &index)) {
    PyErr_Clear();
    refuse(PyExc_ValueError, "__dlpack_device__ of ", type_name(source.origin.get()), " returned ",
           brief_repr(pair.get()), ", but it must return (device type, index)");
  }
  if (!is_cuda(source, type)) return std::nullopt;
  if (index < 0 || index >= start_cuda(source.origin.get()).device_count()) {
    fail(source, PyExc_ValueError, "names CUDA device ", index, ", which does not exist");
  }
  return static_cast<DeviceIndex>(index);
}

// Older producers lack the newer keywords.
Ref ask_capsule(PyObject* method, PyObject* stream, const Request& request) {
  static PyObject* const version = Py_BuildValue("(II)", dlpack::kMajor, dlpack::kMinor);
  static PyObject* const modern =
      PyTuple_Pack(3, TC_NAME("stream"), TC_NAME("max_version"), TC_NAME("copy"));
  static PyObject* const without_copy = PyTuple_GetSlice(modern, 0, 2);
  static PyObject* const stream_only = PyTuple_GetSlice(modern, 0, 1);
  if (request.copy == Copy::Never) {
    try {
      return call(method, {stream, version, Py_False}, modern);
    } catch (const PythonError&) {
      swallow_only(PyExc_TypeError);
    }
  }
  try {
    return call(method, {stream, version}, without_copy);
  } catch (const PythonError&) {
    swallow_only(PyExc_TypeError);
  }
  return stream == Py_None ? call(method) : call(method, {stream}, stream_only);
}

}  // namespace

bool is_dlpack_capsule(PyObject* object) {
  return PyCapsule_IsValid(object, dlpack::kName) || PyCapsule_IsValid(object, dlpack::kLegacyName);
}

void read_capsule(Source& source, PyObject* capsule) {
  ForeignView& view = source.view;
  if (PyCapsule_IsValid(capsule, dlpack::kName)) {
    const auto& managed =
        *static_cast<dlpack::Versioned*>(PyCapsule_GetPointer(capsule, dlpack::kName));
    if (managed.major != dlpack::kMajor) {
      fail(source, PyExc_ValueError, "has major version ", managed.major, ", but only 1 is known");
    }
    view.claim =
        CapsuleClaim(capsule, dlpack::kUsedName, with_gil<call_deleter<dlpack::Versioned>>);
    view.readonly = managed.flags & dlpack::kReadOnly;
    // A capsule that the caller holds is the source itself, wherever its memory came from.
    view.producer_copy = (managed.flags & dlpack::kIsCopy) && capsule != source.object();
    read_tensor(source, managed.tensor);
  } else if (PyCapsule_IsValid(capsule, dlpack::kLegacyName)) {
    const auto& managed =
        *static_cast<dlpack::Legacy*>(PyCapsule_GetPointer(capsule, dlpack::kLegacyName));
    view.claim =
        CapsuleClaim(capsule, dlpack::kUsedLegacyName, with_gil<call_deleter<dlpack::Legacy>>);
    read_tensor(source, managed.tensor);
  } else if (PyCapsule_IsValid(capsule, dlpack::kUsedName) ||
             PyCapsule_IsValid(capsule, dlpack::kUsedLegacyName)) {
    fail(source, PyExc_ValueError, "was consumed already; a capsule can be used only once");
  } else {
    refuse(PyExc_TypeError, "expected a DLPack capsule from ", type_name(source.origin.get()),
           ", but got ", brief_repr(capsule));
  }
}

bool read_dlpack(Source& source, const Request& request) {
  const Ref method = optional_attr(source.object(), TC_NAME("__dlpack__"));
  if (!method || method.get() == Py_None) return false;

  // The producer orders the stream that it is given after its own work.
  const std::optional<DeviceIndex> device = ask_device(source);
  Stream ordered = kLegacyStream;
  Ref argument = Ref::borrow(Py_None);
  if (device) {
    Cuda& cuda = *cuda_if_built();
    const bool sync = sync_enabled(request.sync);
    if (sync) refuse_under_capture(cuda, *device, "ordering a DLPack producer's stream");
    ordered = sync && !request.dry_run ? cuda.current_stream(*device) : kNoStream;
    if (ordered != kNoStream) {
      argument = checked(PyLong_FromUnsignedLongLong(ordered));
    } else if (!classify(source.object()).immutable) {  // JAX takes -1 for a stream's handle
      argument = checked(PyLong_FromLong(-1));
    }
  }
  read_capsule(source, ask_capsule(method.get(), argument.get(), request).get());
  ForeignView& view = source.view;
  if (view.device.is_cuda() && view.device.index() != device) view.stream = ordered;
  return true;
}

}  // namespace tc
