#include "cpu/device/cuda.h"

#include "cpu/compat/torch_python.h"
#include "cpu/core/callbacks.h"
#include "cpu/core/error.h"

#include <charconv>
#include <cstdlib>
#include <cstring>
#include <vector>

namespace tc {

namespace {

// The stream functions of an imported library's Library record.
struct StreamLibrary {
  PyObject *stream_object, *current_stream;  // the second may be null
};
std::vector<StreamLibrary>& stream_libraries = *new std::vector<StreamLibrary>;

// Loads the record of each library with streams as soon as the library is imported. Waiting for its
// array type would be too late, since its memory also arrives in capsules and in users' classes.
void meet_imported_libraries() {
  PyObject *name = nullptr, *load = nullptr;
  for (Py_ssize_t next = 0; PyDict_Next(callbacks.stream_libraries, &next, &name, &load);) {
    if (!PyDict_GetItem(PyImport_GetModuleDict(), name)) continue;
    // The entry stays until the record has loaded, so that neither another thread nor the call
    // after a failure goes on without that library's streams.
    const Ref key = Ref::borrow(name), library = call(Ref::borrow(load).get());
    next = 0;
    if (!PyDict_GetItem(callbacks.stream_libraries, key.get())) continue;
    checked(PyDict_DelItem(callbacks.stream_libraries, key.get()));
    stream_libraries.push_back({get_attr(library.get(), TC_NAME("stream_object")).release(),
                                attr_or_null(library.get(), TC_NAME("current_stream")).release()});
  }
}

}  // namespace

Cuda& start_cuda(PyObject* source) {
  Cuda* cuda = cuda_if_built();
  if (!cuda) {
    refuse(PyExc_TypeError, "this ", type_name(source),
           " is in CUDA memory, but tensorconv_ext was built without CUDA: ", why_no_cuda);
  }
  start_device(c10::kCUDA);
  cuda_started_here = true;
  hold_cap();  // raises here for a bad setting, which a release could not do
  meet_imported_libraries();
  return *cuda;
}

bool sync_enabled(bool requested) {
  if (!requested) return false;
  const char* setting = std::getenv("TENSORCONV_CUDA_SYNC");
  return !setting || std::strcmp(setting, "0") != 0;
}

Ref find_stream_object(Stream stream, DeviceIndex device) {
  if (stream <= kPerThreadStream) return {};
  meet_imported_libraries();
  for (size_t i = 0; i < stream_libraries.size(); ++i) {
    Ref found =
        call(stream_libraries[i].stream_object, {checked(PyLong_FromUnsignedLongLong(stream)).get(),
                                                 checked(PyLong_FromLong(device)).get()});
    if (found.get() != Py_None) return found;
  }
  return {};
}

Stream ask_current_stream(PyObject* function, DeviceIndex device) {
  const Ref handle = call(function, {checked(PyLong_FromLong(device)).get()});
  const Stream stream = PyLong_AsSize_t(handle.get());
  if (PyErr_Occurred()) throw PythonError{};
  return stream_from_handle(stream);
}

c10::SmallVector<Stream, 2> library_streams(DeviceIndex device) {
  meet_imported_libraries();
  c10::SmallVector<Stream, 2> streams;
  for (size_t i = 0; i < stream_libraries.size(); ++i) {
    if (PyObject* ask = stream_libraries[i].current_stream)
      streams.push_back(ask_current_stream(ask, device));
  }
  return streams;
}

void wait_for_producer(Cuda& cuda, const ForeignView& view) {
  const DeviceIndex device = view.device.index();
  cuda.order(device, view.stream, cuda.current_stream(device));
  if (view.also_default_stream) cuda.follow_default_stream(device, view.stream);
}

void wait_for_downloads(const void* data, c10::Device target, bool sync) {
  Cuda* cuda = cuda_if_built();
  if (!target.is_cuda() || !cuda || !host_and_device_reach(data) || !sync_enabled(sync)) return;
  refuse_under_capture(*cuda, target.index(), "uploading host data");
  cuda->synchronize(target.index());
}

int64_t hold_cap() {
  static const int64_t cap = [] {
    const char* setting = std::getenv("TENSORCONV_CUDA_HOLD_MIB");
    uint32_t mebibytes = 256;
    if (setting && *setting) {
      const char* last = setting + std::strlen(setting);
      const auto [end, error] = std::from_chars(setting, last, mebibytes);
      if (error != std::errc() || end != last) {
        refuse(PyExc_ValueError, "TENSORCONV_CUDA_HOLD_MIB is '", setting,
               "', but it must be a whole number of MiB, such as 256");
      }
    }
    return int64_t{mebibytes} << 20;
  }();
  return cap;
}

void refuse_under_capture(Cuda& cuda, DeviceIndex device, const char* what, const char* way_out) {
  if (!cuda.capturing(device, cuda.current_stream(device))) return;
  refuse(PyExc_RuntimeError, what, " is not possible during CUDA graph capture", kRemedy, way_out);
}

}  // namespace tc
