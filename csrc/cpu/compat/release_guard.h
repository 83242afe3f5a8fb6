// Keeps the memory under a shared array, where a reference to the array would not.
//
// NumPy holds no buffer of the mmap or bytearray under an array, so they can be closed or resized.
// ffi.release() runs a destructor at once, and ctypes.resize() and share_memory_() move memory.
// A guard makes each of those raise, or puts off its effect until the guard is dropped.
#pragma once

#include "cpu/core/owner.h"

namespace tc {

// What is left to guard of an object whose buffer is held. Null if that is nothing.
PyObject* beneath(const Py_buffer& held);

// False if `holder` gets its memory from an object that can free it whatever we do.
bool can_prevent_release(PyObject* holder);

// `owner`, and a guard for each object that `holder` gets its memory from.
Owner prevent_release(Owner owner, PyObject* holder);

}  // namespace tc
