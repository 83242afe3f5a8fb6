// The precision of the numbers in an ndarray of objects.
#pragma once

#include "cpu/read/source.h"

namespace tc {

// For a source that was read from an ndarray. It does nothing unless that holds objects, and no
// dtype was asked for.
//
// Such an array is a table's values or a column, so its floats are doubles unless all its numbers
// have one dtype. As a plain list they would get torch's default dtype. To widen the result, one
// item of the source's list is replaced by its double. Raises if doubles would round an integer.
void keep_precision(Source& source, const ReadOptions& options);

}  // namespace tc
