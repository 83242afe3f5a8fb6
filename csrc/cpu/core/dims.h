// Shapes and strides, to and from Python.
#pragma once

#include "cpu/core/python.h"
#include "cpu/core/shape.h"

#include <optional>
#include <string>

namespace tc {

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
