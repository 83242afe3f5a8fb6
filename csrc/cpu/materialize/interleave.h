// Joins the columns of a table into rows.
#pragma once

#include "cpu/read/parts.h"

namespace tc {

// For a table that has values. The strides are in bytes. Called with the GIL. A long join releases
// it, uses torch's threads and can be interrupted.
void interleave(const Parts& table, char* dst, ScalarType to, int64_t row_stride,
                int64_t column_stride);

}  // namespace tc
