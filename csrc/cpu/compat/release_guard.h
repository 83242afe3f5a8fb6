// Keeps the memory under a shared array, where a reference to the array would not.
//
// NumPy holds no buffer of the mmap or bytearray under an array, so they can be closed or resized.
// ffi.release() runs a destructor at once, and ctypes.resize() and share_memory_() move memory.
// A guard makes each of those raise, or puts off its effect until the guard is dropped.
#pragma once

#include "cpu/core/owner.h"

namespace tc {

// A Py_buffer that stays held, which stops a bytearray or an mmap from moving or closing.
struct AcquiredBuffer {
  AcquiredBuffer(PyObject* exporter, int flags) {
    checked(park_on_shutdown([&] { return PyObject_GetBuffer(exporter, &buffer, flags); }));
  }
  AcquiredBuffer(const AcquiredBuffer&) = delete;
  ~AcquiredBuffer() { PyBuffer_Release(&buffer); }

  Py_buffer buffer;
  Ref companion;  // anything else that the memory depends on
};

// The object under a held buffer, if that object can still release the memory. Else null.
PyObject* beneath(const Py_buffer& held);

// False if `holder` gets its memory from an object that can free it whatever we do.
bool can_prevent_release(PyObject* holder);

// `owner`, and a guard for each object that `holder` gets its memory from.
Owner prevent_release(Owner owner, PyObject* holder);

}  // namespace tc
