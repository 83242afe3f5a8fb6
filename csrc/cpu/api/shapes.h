// Shapes without conversions.
#pragma once

#include "cpu/core/dims.h"

namespace tc {

Dims shape_of(PyObject* object);

// Raises if the shapes that a list's registered items declare do not fit the other items.
void check_declared_shapes(PyObject* items);

}  // namespace tc
