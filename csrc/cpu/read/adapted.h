// Reads a library's object through the `adapt` function of its Library.
#pragma once

#include "cpu/read/source.h"

namespace tc {

// False if the adapter leaves the object to the protocols.
bool read_adapted(Source& source, const ReadOptions& options, PyObject* adapt);

// For an ndarray that an adapter has given as a part of the source. Raises if it is anything else.
ForeignView view_of_ndarray(const Source& source, PyObject* array);

// For a part that does not fit the source's shape.
[[noreturn]] void refuse_part(const Source& source);

}  // namespace tc
