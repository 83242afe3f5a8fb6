// Reads an object through the functions that were registered for its type.
#pragma once

#include "cpu/classify/library.h"
#include "cpu/read/source.h"

#include <optional>

namespace tc {

inline constexpr char kRegistered[] = "registered";

// False if each function passes.
bool read_registered(Source& source, const ReadOptions& options, const Registered& functions);

// Empty if no shape function answers.
std::optional<Dims> declared_shape(PyObject* object, const Registered& functions);

}  // namespace tc
