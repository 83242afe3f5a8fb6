// The inner loop of a table's join: packed runs become neighbouring columns.
#pragma once

#include "cpu/core/dtype.h"

namespace tc {

constexpr int64_t kMostRuns = 32;

// Some rows of one column.
struct Run {
  const char* values;  // packed, and perhaps misaligned
  ScalarType dtype;
  // If not null, the same rows of a column that is read next. They are fetched meanwhile.
  const char* next = nullptr;
  int64_t next_stride = 0;
};

// Value r of run c goes to `dst + r * row_stride + c * column_stride`.
struct Weaving {
  const Run* runs;
  int64_t columns, rows;
  char* dst;
  ScalarType to;
  int64_t row_stride, column_stride;
  int64_t write_ahead;  // in bytes, from a place in `dst` to one that is written soon after

  bool uses_vectors() const;

  // Whether a run may have this dtype, where that is not `to`. It needs uses_vectors().
  static constexpr bool casts(ScalarType from, ScalarType to) {
    using S = ScalarType;
    return (to == S::Float || to == S::Double) &&
           (from == S::Float || from == S::Double || from == S::Int || from == S::Long);
  }
};

void weave(const Weaving& job);

}  // namespace tc
