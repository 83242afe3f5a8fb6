// The number that fills the gaps of padded rows.
#pragma once

#include "cpu/materialize/padded.h"

namespace tc {

// Gives the layout its value. Raises unless that is a number which the layout's dtype can hold. A
// float dtype may round it, but an integer one may not.
void set_pad_value(PadLayout& layout, PyObject* value);

}  // namespace tc
