// Rows that differ in their first axis, as one tensor and its mask.
#pragma once

#include "cpu/core/error.h"
#include "cpu/read/arrow/lists.h"

#include <ATen/core/Tensor.h>

namespace tc {

struct PadOptions {
  PyObject* value = nullptr;  // without one, rows that differ in length are refused
  bool left = false;
  int64_t multiple_of = 1;
  bool checks_unused_value = true;  // the value has to fit even if no row has a gap
  bool with_mask = true;
};

// A row is a single number.
struct NoAxis : Refusal {
  using Refusal::Refusal;
};

struct Padded {
  at::Tensor values, mask;
  bool has_gaps;  // told only in place of a mask
};

// For a sequence or an iterator of rows.
Padded pad_rows(PyObject* items, const PadOptions& options, const Request& request);

Padded pad_lists(ArrowLists& lists, const PadOptions& options, const Request& request);

// For the rows of one tensor, which has the result's dtype and device.
Padded pad_tensor(const at::Tensor& rows, const PadOptions& options, const Request& request);

}  // namespace tc
