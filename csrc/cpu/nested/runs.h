// The hot loops over a list's items. They run no Python code and never raise: each stops at the
// first item that needs a closer look, and returns how many it has written.
#pragma once

#include "cpu/core/dims.h"
#include "cpu/core/dtype.h"
#include "cpu/core/python.h"

namespace tc {

// The exact types that the scan has met and counted in its dtype. Null until it has.
struct KnownTypes {
  PyTypeObject* real = nullptr;
  PyTypeObject* integer = nullptr;
  PyTypeObject* boolean = nullptr;
  PyTypeObject* numpy_scalar = nullptr;  // this and the next two hold the result's own dtype
  Ref numpy_dtype;
  bool tensors = false;
};

using NumberLoop = int64_t (*)(PyObject* const* items, int64_t count, const KnownTypes& known,
                               char* dst);
NumberLoop number_loop(ScalarType dtype);

// For C-contiguous ndarrays and host tensors of the given shape.
int64_t copy_arrays(PyObject* const* items, int64_t count, const KnownTypes& known,
                    IntArrayRef shape, ScalarType dtype, char* dst);

}  // namespace tc
