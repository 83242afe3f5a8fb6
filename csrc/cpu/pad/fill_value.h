// The number that fills the gaps of padded rows, or the nulls of a column.
#pragma once

#include "cpu/core/dtype.h"
#include "cpu/core/python.h"

#include <c10/core/Scalar.h>

namespace tc {

// Writes `value` to `element`, and returns it as stored. Raises unless it is a number that the
// dtype can hold. A float dtype may round it, but an integer one may not. Errors call it `name`.
c10::Scalar store_fill_value(PyObject* value, ScalarType dtype, char* element, const char* name);

}  // namespace tc
