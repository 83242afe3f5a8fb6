// Joins the columns of a table into rows.
#pragma once

#include "cpu/read/parts.h"

namespace tc {

// For a table that has values. The strides are in bytes. Called with the GIL. A long join releases
// it, uses torch's threads and can be interrupted. False if a value fails Fit(from, to, exact).
[[nodiscard]] bool interleave(const Parts& table, char* dst, ScalarType to, bool exact,
                              int64_t row_stride, int64_t column_stride);

}  // namespace tc
