// Reads nested Python data into one host buffer, in one pass wherever the first item tells the
// dtype.
#pragma once

#include "cpu/materialize/assemble.h"
#include "cpu/scan/cursor.h"
#include "cpu/scan/promotion.h"

#include <c10/util/FunctionRef.h>

namespace tc {

// The commonest data, a few numbers in a list or in nested ones, without the set-up of a scan.
// Undefined for anything else.
at::Tensor convert_short_list(PyObject* data, const Request& request);

// Python data that is one part of a larger result, whose other parts may widen the dtype.
struct Part {
  c10::function_ref<void()> before_user_code;  // as pending.h means it
  Promotion dtypes;                            // the scan's result: those of its items
};

// A `part` goes with Purpose::Check, which then leaves open whether one dtype holds all the items.
Assembly scan(PyObject* data, const Request& request, Purpose purpose, Part* part = nullptr);

// Reads each item before it asks for the next, since the iterator may be refilling one object.
Assembly scan_iterator(PyObject* iterator, const Request& request);

}  // namespace tc
