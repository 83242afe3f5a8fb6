// The numbers in an ndarray of objects.
#pragma once

#include "cpu/read/source.h"

namespace tc {

// For a source that was read from an ndarray. It does nothing unless that holds objects.
//
// Such an array is a table's values or a column, and follows their rules. Bytes are text. Its
// floats are doubles unless all its numbers have one dtype, and no integer may be rounded for that.
// With a dtype, the arrays inside it must fit that. The scan knows neither rule, so one item of the
// source's list is replaced by an equal one that leads the scan there: a double, or the list of an
// array's values.
void keep_values(Source& source, const ReadOptions& options);

}  // namespace tc
