// __cuda_array_interface__, versions 0 to 3, on an object or as a bare dict.
#include "cpu/classify/classify.h"
#include "cpu/compat/numpy.h"
#include "cpu/core/export_layout.h"
#include "cpu/device/cuda.h"
#include "cpu/read/device_producer.h"
#include "cpu/read/interface_dict.h"
#include "cpu/read/readers.h"

namespace tc {
namespace {

constexpr const char* kCudaInterface = name_of(Protocol::CudaArrayInterface);
constexpr int64_t kNewestVersion = 3;

Ref ask_interface(const Source& source) {
  return ask_for(source.object(), Protocol::CudaArrayInterface);
}

int64_t read_version(const InterfaceDict& dict) {
  const Ref version = dict.required(TC_NAME("version"));
  const int64_t number = dict.integer(TC_NAME("version"), version.get());
  if (number < 0 || number > kNewestVersion) {
    dict.malformed(TC_NAME("version"), version.get(), "but only 0 to 3 are known");
  }
  return number;
}

Stream read_stream(const InterfaceDict& dict) {
  PyObject* key = TC_NAME("stream");
  const Ref value = dict.optional(key);
  if (!value) return kNoStream;
  // The protocol forbids 0, yet Numba exports it.
  const Stream stream = stream_from_handle(dict.address(key, value.get()));
  if (!is_stream(stream)) {
    dict.malformed(key, value.get(), "which is no stream",
                   "; use 1 (legacy default stream), 2 (per-thread), a stream's handle or None");
  }
  return stream;
}

// CuPy, and whatever forwards its interface, names the current stream of the current device.
void read_stream_on_its_device(Source& source, Cuda& cuda) {
  cuda.on_device(source.view.device.index(), [&] {
    if (Ref dict = ask_interface(source)) {
      source.view.stream = read_stream(InterfaceDict(source, kCudaInterface, std::move(dict)));
    }
  });
}

// Returns the version.
int64_t read_cuda_fields(Source& source, const InterfaceDict& dict) {
  ForeignView& view = source.view;
  const int64_t version = read_version(dict);
  dict.read_layout();
  const Ref data = dict.required(TC_NAME("data"));
  dict.read_pointer(data.get());
  view.stream = read_stream(dict);
  finish_view(source, kCudaInterface);

  Cuda& cuda = start_cuda(source.origin.get());
  Ref memory_owner = dict.memory_owner();
  view.device = c10::kCUDA;
  if (const auto found = view.data ? cuda.locate(view.data) : std::nullopt) {
    place_on_device(source, *found);
    if (memory_owner && !found->on_current_device) read_stream_on_its_device(source, cuda);
  } else if (!view.empty()) {
    dict.malformed(TC_NAME("data"), data.get(),
                   "which no CUDA device can reach; it must be device, managed or pinned memory");
  } else if (const auto device = ask_dlpack_device(source)) {
    view.device.set_index(*device);
    read_stream_on_its_device(source, cuda);
  }
  if (memory_owner) view.owner = Owner(std::move(memory_owner));
  return version;
}

// What the interface of a library's plain type would say. False if its pointer names no device.
bool read_attributes(Source& source) {
  PyObject* array = source.object();
  const auto integers = [&](PyObject* name, Dims& out) {
    const Ref tuple = get_attr(array, name);
    for (Py_ssize_t i = 0; i < PyTuple_Size(tuple.get()); ++i) {
      out.push_back(PyLong_AsLongLong(PyTuple_GET_ITEM(tuple.get(), i)));
    }
  };
  ForeignView view;
  integers(TC_NAME("shape"), view.shape);
  integers(TC_NAME("strides"), view.strides);
  const Ref dtype = get_attr(array, TC_NAME("dtype"));
  void* pointer =
      PyLong_AsVoidPtr(get_attr(get_attr(array, TC_NAME("data")).get(), TC_NAME("ptr")).get());
  if (PyErr_Occurred()) throw PythonError{};
  if (view.empty() || !PyArray_DescrCheck(dtype.get())) return false;
  const auto found = start_cuda(source.origin.get()).locate(pointer);
  if (!found) return false;

  auto* descr = reinterpret_cast<PyArray_Descr*>(dtype.get());
  view.dtype = from_numpy_dtype(descr, source.origin.get());
  view.swapped = is_foreign_order(descr->byteorder);
  view.data = static_cast<char*>(pointer);
  view.owner = Owner(Ref::borrow(array));
  source.view = std::move(view);
  finish_view(source, kCudaInterface);
  place_on_device(source, *found);
  return true;
}

// Before version 3 the interface cannot name a stream, but DLPack can order one.
void prefer_dlpack(Source& source, const ReadOptions& options) {
  Source ordered(source.object());
  try {
    if (!read_dlpack(ordered, options) || !ordered.view.device.is_cuda()) return;
  } catch (const PythonError&) {
    return swallow_only(PyExc_BufferError);
  }
  source.view = std::move(ordered.view);
  source.fresh = ordered.fresh;
  source.protocol = ordered.protocol;
}

}  // namespace

bool read_cuda_array_interface(Source& source, const ReadOptions& options) {
  PyObject* object = source.object();
  if (Py_TYPE(object) == ExportObject::type) {
    return find_exported_dtype(exported_view(object).dtype)->kind &&
           read_own_export(source, kCudaInterface);
  }
  const TypeInfo info = classify(object);
  const bool plain = info.library->plain_type == reinterpret_cast<PyObject*>(Py_TYPE(object));
  int64_t version = kNewestVersion;
  source.seen_on_device |= plain;
  if (!plain || !read_attributes(source)) {
    Ref dict = ask_interface(source);
    if (!dict) return false;
    source.seen_on_device = true;
    version = read_cuda_fields(source, InterfaceDict(source, kCudaInterface, std::move(dict)));
  }
  ForeignView& view = source.view;
  apply_stream_quirks(source, *info.library);
  find_backing(view, object);
  if (version < kNewestVersion && view.stream == kNoStream && !view.swapped &&
      info.possible.has(Protocol::Dlpack)) {
    prefer_dlpack(source, options);
  }
  return true;
}

void read_cuda_array_interface_dict(Source& source) {
  read_cuda_fields(source, InterfaceDict(source, kCudaInterface, Ref::borrow(source.object())));
}

CudaInterfaceFacts peek_cuda_array_interface(const Source& source) {
  if (!classify(source.object()).possible.has(Protocol::CudaArrayInterface)) return {};
  Source peeked(source.object());
  try {
    Ref fields = ask_interface(peeked);
    if (!fields) return {};
    const InterfaceDict dict(peeked, kCudaInterface, std::move(fields));
    dict.read_pointer(dict.required(TC_NAME("data")).get());
    const Stream stream = read_stream(dict);
    return {stream != kNoStream || read_version(dict) == kNewestVersion, stream,
            peeked.view.readonly};
  } catch (const InvalidElements&) {
    throw;
  } catch (const Refusal&) {
  } catch (const PythonError&) {
    swallow_only(PyExc_Exception);
  }
  return {};
}

}  // namespace tc
