// A Py_buffer that stays held, which is what stops a bytearray or an mmap from moving.
#pragma once

#include "cpu/core/python.h"

namespace tc {

struct AcquiredBuffer {
  AcquiredBuffer(PyObject* exporter, int flags) {
    checked(park_on_shutdown([&] { return PyObject_GetBuffer(exporter, &buffer, flags); }));
  }
  AcquiredBuffer(const AcquiredBuffer&) = delete;
  ~AcquiredBuffer() { PyBuffer_Release(&buffer); }

  Py_buffer buffer;
  Ref companion;  // anything else that the memory depends on
};

}  // namespace tc
