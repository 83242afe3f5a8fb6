// The hot loops over a list's items. They run no Python code and never raise: each stops at the
// first item that needs a closer look, and returns how many it has written.
#pragma once

#include "cpu/read/source.h"

namespace tc {

// The exact types that the scan has met and counted in its dtype. Null until it has.
struct KnownTypes {
  PyTypeObject* real = nullptr;
  PyTypeObject* integer = nullptr;
  PyTypeObject* boolean = nullptr;
  PyTypeObject* complex = nullptr;
  PyTypeObject* numpy_scalar = nullptr;  // it holds the result's own dtype
  // NumPy's scalars of other dtypes, with the function that reads one.
  PyTypeObject* numpy_real = nullptr;
  double (*read_real)(PyObject*) = nullptr;
  PyTypeObject* numpy_integer = nullptr;
  int64_t (*read_integer)(PyObject*) = nullptr;
  Ref row;  // a subclass of tuple or list that is read as they are, such as a named tuple

  // For a number of the dtype `natural` that has been written to a result of `dtype`.
  void note_number(PyObject* number, ScalarType natural, ScalarType dtype);
};

// Whether it is a scalar of one of NumPy's own types that torch has too, and of no subclass.
bool is_plain_numpy_number(PyObject* object);

using NumberLoop = int64_t (*)(PyObject* const* items, int64_t count, const KnownTypes& known,
                               char* dst);
NumberLoop number_loop(ScalarType dtype);

// For items that are lists or tuples of numbers, nested as `shape` says. It counts whole items.
int64_t store_rows(PyObject* const* items, int64_t count, IntArrayRef shape, NumberLoop numbers,
                   const KnownTypes& known, int64_t item_bytes, char* dst);

}  // namespace tc
