// A Py_buffer that stays held, which is what stops a bytearray or an mmap from moving.
#pragma once

#include "cpu/core/python.h"

namespace tc {

struct HeldBuffer {
  HeldBuffer(PyObject* exporter, int flags) {
    checked(unless_exiting([&] { return PyObject_GetBuffer(exporter, &buffer, flags); }));
  }
  HeldBuffer(const HeldBuffer&) = delete;
  ~HeldBuffer() { PyBuffer_Release(&buffer); }

  Py_buffer buffer;
  Ref companion;  // anything else that the memory depends on
};

}  // namespace tc
