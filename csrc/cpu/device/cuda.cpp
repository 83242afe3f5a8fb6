#include "cpu/device/cuda.h"

#include "cpu/core/error.h"
#include "cpu/core/torch_python.h"

#include <cstdlib>
#include <cstring>

namespace tc {

Cuda& start_cuda(PyObject* source) {
  Cuda* cuda = cuda_if_built();
  if (!cuda) {
    refuse(PyExc_TypeError, "this ", type_name(source),
           " is in CUDA memory, but tensorconv_ext was built without CUDA: ", why_no_cuda());
  }
  start_device(c10::kCUDA);
  return *cuda;
}

bool sync_enabled(bool requested) {
  if (!requested) return false;
  const char* setting = std::getenv("TENSORCONV_CUDA_SYNC");
  return !setting || std::strcmp(setting, "0") != 0;
}

Ref find_stream_keeper(Stream stream) {
  if (stream <= kPerThreadStream) return {};
  const Ref cupy = Ref::borrow(PyDict_GetItem(PyImport_GetModuleDict(), TC_NAME("cupy.cuda")));
  if (!cupy) return {};
  Ref current = call(get_attr(cupy.get(), TC_NAME("get_current_stream")).get());
  const Ref handle = get_attr(current.get(), TC_NAME("ptr"));
  return PyLong_AsUnsignedLongLongMask(handle.get()) == stream ? std::move(current) : Ref();
}

void refuse_under_capture(Cuda& cuda, DeviceIndex device, const char* what) {
  if (!cuda.capturing(device, cuda.current_stream(device))) return;
  refuse(PyExc_RuntimeError, what,
         " is not possible during CUDA graph capture; convert before the capture starts");
}

}  // namespace tc
