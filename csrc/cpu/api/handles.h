// Streams and memory that Python names by a number.
#pragma once

#include "cpu/api/arguments.h"
#include "cpu/core/view.h"

namespace tc {

inline Stream parse_handle(PyObject* value) {
  const int64_t handle = *parse_integer(value, "stream");
  if (handle < 0 || !is_stream(handle)) refuse(PyExc_ValueError, handle, " is no CUDA stream");
  return handle;
}

PyMethodDef from_pointer_function();

}  // namespace tc
