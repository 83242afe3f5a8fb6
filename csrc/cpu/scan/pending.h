// Arrays that have been read but not yet copied. Reading the next item may run the user's code,
// which can refill or resize them, so they get copies of their own before it does.
#pragma once

#include "cpu/read/source.h"

#include <ATen/core/Tensor.h>

namespace tc {

// Whether reading the object may run code other than ours, Python's and the adapted libraries'.
// The items of a sequence are not looked at.
bool runs_user_code(PyObject* object);

// A new tensor with the values of an array of any form, on its device.
at::Tensor copy_of(Source& array, bool sync);

// Gives an array memory that no other code can reach, unless it has such memory already.
void set_aside(Source& array, const Request& request);

}  // namespace tc
