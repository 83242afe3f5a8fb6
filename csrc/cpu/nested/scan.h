// Reads nested Python data into one host buffer, in one pass wherever the first item tells the
// dtype.
#pragma once

#include "cpu/materialize/assemble.h"
#include "cpu/nested/tree.h"

namespace tc {

// The commonest data, a few numbers in a list or in nested ones, without the set-up of a scan.
// Undefined for anything else.
at::Tensor convert_short_list(PyObject* data, const Request& request);

Assembly scan(PyObject* data, const Request& request, Purpose purpose);

// Reads each item before it asks for the next, since the iterator may be refilling one object.
Assembly scan_iterator(PyObject* iterator, const Request& request);

}  // namespace tc
