// Reads a library's object through its adapter, a Python function in tensorconv_ext._adapters.
#pragma once

#include "cpu/read/source.h"

namespace tc {

// False if the adapter leaves the object to the protocols.
bool read_adapted(Source& source, const Request& request, PyObject* adapter);

}  // namespace tc
