// Reads an object through the functions that were registered for its type.
#pragma once

#include "cpu/read/source.h"

#include <optional>

namespace tc {

inline constexpr char kRegistered[] = "registered";

// `functions` is a Functions of tensorconv_ext._registry. False if each one passes.
bool read_registered(Source& source, const Request& request, PyObject* functions);

// Empty if no shape function answers.
std::optional<Dims> declared_shape(PyObject* object, PyObject* functions);

inline bool has_conversions(PyObject* functions) {
  return functions && PyTuple_GET_SIZE(PyTuple_GET_ITEM(functions, 0)) > 0;
}

}  // namespace tc
