// Refuses a cast that would change a value, by the rule of copy/fit.h. The values are on the host.
#pragma once

#include "cpu/copy/fit.h"
#include "cpu/read/arrow/lists.h"

namespace tc {

// A value of the view that does not fit, as a Python number. Null if all fit.
Ref find_misfit_value(const ForeignView& view, const Fit& fit);

// For a source that is to be written as `to`. The error names the value, its column and its row. It
// does nothing unless the source is `checked`, and has its values on the host.
void check_cast(const Source& source, ScalarType to);

// For a piece of a Lazy source, whose first element has the index `start`.
void check_cast(const Source& source, const ForeignView& piece, IntArrayRef start, ScalarType to);

// For the rows of pad().
void check_cast(const ArrowLists& lists, ScalarType to);

}  // namespace tc
