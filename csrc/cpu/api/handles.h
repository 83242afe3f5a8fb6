// Parameters for the streams and devices that Python names by a number.
#pragma once

#include "cpu/api/functions.h"
#include "cpu/device/cuda.h"

namespace tc {

struct Handle {
  explicit Handle(PyObject* value) {
    const int64_t handle = *parse_integer(value, "stream");
    stream = stream_from_handle(handle);
    if (handle < 0 || !is_stream(stream)) refuse(PyExc_ValueError, handle, " is no CUDA stream");
  }
  operator Stream() const { return stream; }

  Stream stream;
};

inline const at::Tensor& expect_cuda_tensor(PyObject* object, const char* function) {
  const at::Tensor& tensor = expect_tensor(object, function);
  if (!tensor.is_cuda()) {
    refuse(PyExc_ValueError, function, "() takes a CUDA tensor, but this one is on ",
           tensor.device(), kRemedy, "move it with cuda() first");
  }
  start_cuda(object);
  return tensor;
}

// A device's index, or a CUDA tensor for its device. Parsing one starts CUDA.
struct Gpu {
  explicit Gpu(PyObject* value) {
    const int64_t number = is_tensor(value) ? expect_cuda_tensor(value, "this").device().index()
                                            : *parse_integer(value, "device");
    if (!cuda) {
      refuse(PyExc_TypeError,
             "this needs CUDA, but tensorconv_ext was built without it: ", why_no_cuda);
    }
    if (!is_tensor(value) && (number < 0 || number >= start_cuda(value).device_count()))
      refuse(PyExc_ValueError, "there is no CUDA device ", number);
    index = static_cast<DeviceIndex>(number);
  }

  Cuda* const cuda = cuda_if_built();
  DeviceIndex index;
};

}  // namespace tc
