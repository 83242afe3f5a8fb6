// Shapes and strides.
#pragma once

#include "cpu/core/python.h"

#include <c10/util/ArrayRef.h>
#include <c10/util/SmallVector.h>

#include <cstdint>
#include <optional>
#include <string>

namespace tc {

using Dims = c10::SmallVector<int64_t, 6>;
using c10::IntArrayRef;

// The most axes of an array, and the deepest nesting of Python data.
constexpr int kMaxDims = 128;

// For a shape whose size has been checked.
inline int64_t count_elements(IntArrayRef shape) {
  int64_t count = 1;
  for (const int64_t length : shape) count *= length;
  return count;
}

// Whether the shape's size in bytes, with empty axes counted as 1, is an int64.
inline bool size_fits(IntArrayRef shape, int64_t item_size) {
  for (const int64_t length : shape) {
    if (length != 0 && __builtin_mul_overflow(item_size, length, &item_size)) return false;
  }
  return true;
}

inline Dims c_strides(IntArrayRef shape, int64_t item_size) {
  Dims strides(shape.begin(), shape.end());
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = item_size;
    if (shape[axis] != 0) item_size *= shape[axis];
  }
  return strides;
}

// Moves the entry at `from` to `to`.
inline Dims moved(IntArrayRef values, int64_t from, int64_t to) {
  Dims result(values.begin(), values.end());
  for (const int step = from < to ? 1 : -1; from != to; from += step) {
    std::swap(result[from], result[from + step]);
  }
  return result;
}

Ref tuple_of(IntArrayRef values);

// Empty unless it is a sequence of non-negative 64-bit integers.
std::optional<Dims> sizes_of(PyObject* sequence);

// As Python prints a tuple.
inline std::string tuple_text(IntArrayRef values) {
  std::string out = "(";
  for (size_t i = 0; i < values.size(); ++i) out += (i ? ", " : "") + std::to_string(values[i]);
  return out + (values.size() == 1 ? ",)" : ")");
}

}  // namespace tc
