// DLPack: objects with __dlpack__, and versioned and legacy capsules.
#include "cpu/compat/cpython.h"
#include "cpu/core/dlpack_payload.h"
#include "cpu/device/cuda.h"
#include "cpu/read/device_producer.h"
#include "cpu/read/readers.h"

namespace tc {
namespace {

constexpr const char* kDlpack = name_of(Protocol::Dlpack);
constexpr const char* kDlpackTensor = "DLPack tensor";  // in errors

// Whether a device type is CUDA's. Raises if it is not the host's either.
bool is_cuda(const Source& source, long type) {
  if (type == kDLCUDA || type == kDLCUDAManaged) return true;
  if (type == kDLCPU || type == kDLCUDAHost) return false;
  constexpr std::pair<long, const char*> kOthers[] = {
      {kDLOpenCL, "OpenCL"}, {kDLVulkan, "Vulkan"}, {kDLMetal, "Metal"},
      {kDLVPI, "VPI"},       {kDLROCM, "ROCm"},     {kDLROCMHost, "ROCm host"},
      {kDLOneAPI, "oneAPI"}, {kDLWebGPU, "WebGPU"}, {kDLHexagon, "Hexagon"}};
  const char* name = "an unknown device";
  for (const auto& [code, known] : kOthers) name = code == type ? known : name;
  refuse(PyExc_TypeError, "the DLPack tensor of ", source.name(), " is on ", name, " (device type ",
         type,
         "); only CPU and CUDA memory is read, so use torch.from_dlpack or copy it to the host");
}

// CuPy divides byte strides as unsigned numbers, so a float32 stride of -1 arrives as 2^62 - 1.
// Multiplied back, it wraps to the stride in bytes.
bool is_wrapped_negative(int64_t elements, uint64_t item_size) {
  uint64_t bytes = 0;
  return elements > 0 && !__builtin_mul_overflow(elements, item_size, &bytes);
}

void read_tensor(Source& source, const DLTensor& tensor) {
  ForeignView& view = source.view;
  const bool on_cuda = is_cuda(source, tensor.device.device_type);
  check_ndim(source, kDlpack, tensor.ndim);
  if (tensor.ndim > 0 && !tensor.shape)
    refuse_malformed(source, kDlpackTensor, "has axes but no shape");
  const DType* row = find_dtype(tensor.dtype);
  if (!row) {
    refuse_dtype("the DLPack tensor of ", source.name(), " has a dtype with code ",
                 +tensor.dtype.code, ", ", +tensor.dtype.bits, " bits and ", tensor.dtype.lanes,
                 " lanes, which is no torch dtype", kRemedy, "cast it first");
  }
  view.dtype = row->scalar;
  view.shape.assign(tensor.shape, tensor.shape + tensor.ndim);
  const bool empty = std::find(view.shape.begin(), view.shape.end(), 0) != view.shape.end();
  for (int axis = 0; tensor.strides && axis < tensor.ndim; ++axis) {
    int64_t stride = 0;
    if (__builtin_mul_overflow(tensor.strides[axis], row->size, &stride) &&
        !(on_cuda && is_wrapped_negative(tensor.strides[axis], row->size))) {
      if (view.shape[axis] > 1 && !empty)
        refuse_malformed(source, kDlpackTensor, "has strides that overflow");
      stride = 0;
    }
    view.strides.push_back(stride);
  }
  uintptr_t address = 0;
  if (tensor.data && __builtin_add_overflow(reinterpret_cast<uintptr_t>(tensor.data),
                                            tensor.byte_offset, &address)) {
    refuse_malformed(source, kDlpackTensor, "has a byte_offset that overflows");
  }
  view.data = reinterpret_cast<char*>(address);
  finish_view(source, kDlpack);
  if (!on_cuda) return;

  Cuda& cuda = start_cuda(source.origin.get());
  if (const auto found = view.data ? cuda.locate(view.data) : std::nullopt) {
    place_on_device(source, *found);
  } else if (empty && tensor.device.device_id >= 0 &&
             tensor.device.device_id < cuda.device_count()) {
    view.device = c10::Device(c10::kCUDA, static_cast<DeviceIndex>(tensor.device.device_id));
  } else {
    refuse_malformed(source, kDlpackTensor, "names CUDA device ", tensor.device.device_id,
                     ", but no device can reach its data");
  }
}

template <class Managed>
const Managed* unused_tensor(PyObject* capsule) {
  if (!PyCapsule_IsValid(capsule, kCapsuleName<Managed>)) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, kCapsuleName<Managed>));
}

// False if the capsule holds the other kind of managed tensor, or none.
template <class Managed>
bool read_managed(Source& source, PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kUsedCapsuleName<Managed>)) {
    refuse_malformed(source, kDlpackTensor,
                     "was consumed already; a capsule can be used only once");
  }
  if (!unused_tensor<Managed>(capsule)) return false;
  const Managed& managed = *unused_tensor<Managed>(capsule);
  ForeignView& view = source.view;
  if constexpr (std::is_same_v<Managed, DLManagedTensorVersioned>) {
    if (managed.version.major != kDLPackVersion.major) {
      refuse_malformed(source, kDlpackTensor, "has major version ", managed.version.major,
                       ", but only 1 is known");
    }
    view.readonly = managed.flags & kDLFlagReadOnly;
    // A capsule that the caller holds is the source itself, wherever its memory came from.
    source.fresh = (managed.flags & kDLFlagIsCopied) && capsule != source.object();
  }
  view.capsule =
      ReservedCapsule(capsule, kUsedCapsuleName<Managed>, with_gil<call_deleter<Managed>>);
  view.backing = backing_of(managed);
  read_tensor(source, managed.dl_tensor);
  return true;
}

// Older producers lack the newer keywords.
Ref ask_capsule(PyObject* method, PyObject* stream, const ReadOptions& options) {
  static PyObject* const version =
      Py_BuildValue("(II)", kDLPackVersion.major, kDLPackVersion.minor);
  static PyObject* const modern =
      PyTuple_Pack(3, TC_NAME("stream"), TC_NAME("max_version"), TC_NAME("copy"));
  static PyObject* const without_copy = PyTuple_GetSlice(modern, 0, 2);
  static PyObject* const stream_only = PyTuple_GetSlice(modern, 0, 1);
  if (options.copy == Copy::Never) {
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

// For a view that another protocol gave. It orders no stream. Null if DLPack is missing or fails.
Ref peek_capsule(const Source& source) {
  try {
    const Ref method = ask_for(source.object(), Protocol::Dlpack);
    if (!method) return {};
    const Ref unordered = checked(PyLong_FromLong(-1));
    return ask_capsule(method.get(), source.view.device.is_cuda() ? unordered.get() : Py_None, {});
  } catch (const PythonError&) {
    if (!is_ordinary_error()) throw;
    PyErr_Clear();
    return {};
  }
}

// __dlpack__(stream=) makes that stream wait for the producer's work. To make the producer's later
// work wait for a copy of ours, we also need the producer's own stream, which DLPack does not tell.
void read_on_device(Source& source, PyObject* method, DeviceIndex device,
                    const ReadOptions& options) {
  Cuda& cuda = *cuda_if_built();
  const Stream ours = cuda.current_stream(device), known = library_stream(source, device);
  const CudaInterfaceFacts facts = peek_cuda_array_interface(source);
  // A producer that orders our stream could invalidate a graph capture. So under capture we do the
  // ordering ourselves if the CUDA interface names the producer's stream.
  const bool hidden = known == kNoStream && !(facts.states_stream && cuda.capturing(device, ours));
  const Stream ordered = hidden && sync_enabled(options.sync) ? ours : kNoStream;
  if (ordered != kNoStream) check_producer_may_order(cuda, device);
  Ref argument = Ref::borrow(Py_None);
  if (ordered != kNoStream) {
    argument = checked(PyLong_FromUnsignedLongLong(ordered));
  } else if (!classify(source.object()).library->dlpack_always_orders) {
    argument = checked(PyLong_FromLong(-1));
  }
  read_capsule(source, ask_capsule(method, argument.get(), options).get());
  ForeignView& view = source.view;
  if (!view.device.is_cuda()) return;
  view.readonly |= facts.readonly && !source.fresh;
  view.only_producer_orders = hidden;
  view.stream = known != kNoStream ? known : facts.stream;
  if (view.stream == kNoStream && view.device.index() != device) view.stream = ordered;
}

}  // namespace

std::optional<DeviceIndex> ask_dlpack_device(Source& source) {
  const Ref method = optional_attr(source.object(), TC_NAME("__dlpack_device__"));
  if (!method) return std::nullopt;
  const Ref pair = call(method.get());
  int type = 0, index = 0;
  if (!PyTuple_Check(pair.get()) || !PyArg_ParseTuple(pair.get(), "ii", &type, &index)) {
    PyErr_Clear();
    refuse(PyExc_ValueError, "__dlpack_device__ of ", source.name(), " returned ",
           brief_repr(pair.get()), ", but it must return (device type, index)");
  }
  source.seen_on_device |= type != kDLCPU && type != kDLCUDAHost;
  if (!is_cuda(source, type)) return std::nullopt;
  if (index < 0 || index >= start_cuda(source.origin.get()).device_count()) {
    refuse_malformed(source, kDlpackTensor, "names CUDA device ", index, ", which does not exist");
  }
  return static_cast<DeviceIndex>(index);
}

void take_dtype_from_dlpack(Source& source, const TypeInfo& info) {
  ForeignView& view = source.view;
  if (!info.possible.has(Protocol::Dlpack) || !others_may_know_better(source, info)) return;
  const int64_t size = item_size(view.dtype);
  if ((size > 2 && view.dtype != ScalarType::UInt32) || view.dtype == ScalarType::Bool) return;
  // The capsule stays unused, so its own destructor frees the tensor.
  const Ref capsule = peek_capsule(source);
  const auto* versioned = unused_tensor<DLManagedTensorVersioned>(capsule.get());
  const auto* legacy = unused_tensor<DLManagedTensor>(capsule.get());
  if (versioned ? versioned->version.major != kDLPackVersion.major : !legacy) return;
  const DLTensor& tensor = versioned ? versioned->dl_tensor : legacy->dl_tensor;
  const uintptr_t address = reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset;
  const bool same_memory = address == reinterpret_cast<uintptr_t>(view.data) || view.empty();
  if (!same_memory || tensor.dtype.lanes != 1) return;
  source.seen_readonly |= versioned && (versioned->flags & kDLFlagReadOnly);
  const DType* row = find_dtype(tensor.dtype);
  if (!row) {
    refuse_dtype("the DLPack tensor of ", source.name(), " has a dtype with code ",
                 +tensor.dtype.code, " and ", +tensor.dtype.bits, " bits, which is no torch dtype",
                 kRemedy, "cast it first, or view it as integers");
  }
  if (row->size == size && (!row->kind || row->kind == 'b')) view.dtype = row->scalar;
}

bool is_dlpack_capsule(PyObject* object) {
  return PyCapsule_IsValid(object, kCapsuleName<DLManagedTensorVersioned>) ||
         PyCapsule_IsValid(object, kCapsuleName<DLManagedTensor>);
}

void read_capsule(Source& source, PyObject* capsule) {
  if (read_managed<DLManagedTensorVersioned>(source, capsule) ||
      read_managed<DLManagedTensor>(source, capsule))
    return;
  refuse(PyExc_TypeError, "expected a DLPack capsule from ", source.name(), ", but got ",
         brief_repr(capsule));
}

bool read_dlpack(Source& source, const ReadOptions& options) {
  if (read_own_export(source, kDlpack)) return true;
  const Ref method = ask_for(source.object(), Protocol::Dlpack);
  if (!method) return false;
  if (const std::optional<DeviceIndex> device = ask_dlpack_device(source)) {
    // CuPy and torch order the current stream of the current device.
    cuda_if_built()->on_device(*device,
                               [&] { read_on_device(source, method.get(), *device, options); });
  } else {
    read_capsule(source, ask_capsule(method.get(), Py_None, options).get());
    if (!source.view.device.is_cuda()) return true;
    source.view.stream = kLegacyStream;  // which is what None stands for
  }
  if (source.view.device.is_cuda()) apply_stream_quirks(source, *classify(source.object()).library);
  return true;
}

}  // namespace tc
