// Reads nested Python data into one host buffer, in one pass wherever the first item tells the
// dtype.
#pragma once

#include "cpu/materialize/assemble.h"

namespace tc {

// The commonest data, a short list of floats or of ints, without the set-up of a scan. Undefined
// for anything else.
at::Tensor convert_short_list(PyObject* data, const Request& request);

// `dim` is where the first axis goes, as in stack(). A dry run checks everything and writes
// nothing.
Assembly scan(PyObject* data, const Request& request, int64_t dim);

}  // namespace tc
