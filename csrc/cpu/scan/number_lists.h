// Which lists stand for one array, as opposed to a container of several.
#pragma once

#include "cpu/core/python.h"

#include <c10/util/FunctionRef.h>

namespace tc {

constexpr int kOnlyEmptyLists = 0, kNotNumbers = -1;

bool is_number(PyObject* object);

// How many axes a list has if it holds numbers, all at one depth, and nothing else. Lengths may
// differ. Else one of those two constants. With `axes_of`, arrays count as lists: it gives an
// item's number of axes, or kNotNumbers.
int number_depth(PyObject* list, c10::function_ref<int(PyObject*)> axes_of = {});

}  // namespace tc
