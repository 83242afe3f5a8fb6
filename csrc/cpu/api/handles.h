// Streams, devices and memory that Python names by a number.
#pragma once

#include "cpu/api/arguments.h"
#include "cpu/device/cuda.h"

namespace tc {

inline Stream parse_handle(PyObject* value) {
  const int64_t handle = *parse_integer(value, "stream");
  const Stream stream = stream_from_handle(handle);
  if (handle < 0 || !is_stream(stream)) refuse(PyExc_ValueError, handle, " is no CUDA stream");
  return stream;
}

PyMethodDef from_pointer_function();

// Starts CUDA, and checks the index.
inline DeviceIndex parse_index(PyObject* value) {
  const int64_t index = *parse_integer(value, "device");
  if (!cuda_if_built()) {
    refuse(PyExc_TypeError,
           "this needs CUDA, but tensorconv_ext was built without it: ", why_no_cuda);
  }
  if (index < 0 || index >= start_cuda(value).device_count()) {
    refuse(PyExc_ValueError, "there is no CUDA device ", index);
  }
  return static_cast<DeviceIndex>(index);
}

}  // namespace tc
