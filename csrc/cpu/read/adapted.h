// Reads a library's object through the `adapt` function of its Library.
#pragma once

#include "cpu/read/source.h"

#include <c10/util/FunctionRef.h>

namespace tc {

// False if the adapter leaves the object to the protocols.
bool read_adapted(Source& source, const ReadOptions& options, PyObject* adapt);

// As load().
void load_lazy(Source& source);

// Loads a Lazy source piece by piece, and shows `visit` each piece and the index of its first
// element.
void load_in_blocks(const Source& source,
                    c10::function_ref<void(const ForeignView&, IntArrayRef)> visit);

}  // namespace tc
