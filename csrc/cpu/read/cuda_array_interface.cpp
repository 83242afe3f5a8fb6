// __cuda_array_interface__, versions 0 to 3, on an object or as a bare dict.
#include "cpu/classify/classify.h"
#include "cpu/device/cuda.h"
#include "cpu/read/interface_dict.h"
#include "cpu/read/readers.h"

namespace tc {
namespace {

constexpr char kProtocol[] = "__cuda_array_interface__";
constexpr int64_t kNewestVersion = 3;

Stream read_stream(const InterfaceDict& dict) {
  PyObject* key = TC_NAME("stream");
  const Ref value = dict.optional(key);
  if (!value) return kNoStream;
  const Stream stream = dict.address(key, value.get());
  if (!is_stream(stream)) {
    dict.malformed(key, value.get(), stream == 0 ? "which is ambiguous" : "which is no stream",
                   "; use 1 (legacy default stream), 2 (per-thread), a stream's handle or None");
  }
  return stream;
}

// Returns the version.
int64_t read_fields(Source& source, const InterfaceDict& dict) {
  ForeignView& view = source.view;
  const Ref version = dict.required(TC_NAME("version"));
  const int64_t number = dict.integer(TC_NAME("version"), version.get());
  if (number < 0 || number > kNewestVersion) {
    dict.malformed(TC_NAME("version"), version.get(), "but only 0 to 3 are known");
  }
  dict.read_layout();
  const Ref data = dict.required(TC_NAME("data"));
  dict.read_pointer(data.get());
  view.stream = read_stream(dict);
  finish_view(source, kProtocol);

  Cuda& cuda = start_cuda(source.origin.get());
  view.device = c10::kCUDA;
  if (const auto found = view.data ? cuda.locate(view.data) : std::nullopt) {
    view.device.set_index(found->device);
    view.data = found->address;
  } else if (!view.empty()) {
    dict.malformed(TC_NAME("data"), data.get(),
                   "which no CUDA device can reach; it must be device, managed or pinned memory");
  }
  if (Ref keeper = dict.keeper()) view.owner = Owner(std::move(keeper));
  return number;
}

// Before version 3 the interface cannot name a stream, but DLPack can order one.
void prefer_dlpack(Source& source, const Request& request) {
  Source ordered(source.object());
  try {
    if (!read_dlpack(ordered, request) || !ordered.view.device.is_cuda()) return;
  } catch (const PythonError&) {
    return swallow_only(PyExc_BufferError);
  }
  ordered.view.readonly |= source.view.readonly;
  source.view = std::move(ordered.view);
  source.protocol = ordered.protocol;
}

}  // namespace

bool read_cuda_array_interface(Source& source, const Request& request) {
  Ref dict = optional_attr(source.object(), TC_NAME("__cuda_array_interface__"));
  if (!dict || dict.get() == Py_None) return false;
  const int64_t version = read_fields(source, InterfaceDict(source, kProtocol, std::move(dict)));
  if (version < kNewestVersion && source.view.stream == kNoStream && !source.view.swapped &&
      (classify(source.object()).possible & kDlpack)) {
    prefer_dlpack(source, request);
  }
  return true;
}

void read_cuda_array_interface_dict(Source& source) {
  read_fields(source, InterfaceDict(source, kProtocol, Ref::borrow(source.object())));
}

}  // namespace tc
