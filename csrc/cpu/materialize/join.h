// Writes host values into a result: a view's, those of chunks and columns, and those in a file.
#pragma once

#include "cpu/copy/job.h"
#include "cpu/read/source.h"

#include <ATen/core/Tensor.h>

namespace tc {

// The copy of a view into `dst`, whose strides are in bytes. Warns if it drops imaginary parts.
CopyJob copy_job(const ForeignView& view, void* dst, ScalarType to, Dims dst_strides);

// The same into C order.
inline CopyJob copy_job(const ForeignView& view, void* dst, ScalarType to) {
  return copy_job(view, dst, to, c_strides(view.shape, item_size(to)));
}

// For a source of the form View on the host, Parts or Lazy. The strides are in bytes. Raises if
// the source's cast is checked, and a value fails.
void write_values(const Source& source, char* dst, ScalarType to, const Dims& dst_strides);

// Gives a source of the form Tensor (a plain one), Parts or Lazy the view that a View has. Raises
// as write_values() does, for a caller that will cast the view to `to`.
ForeignView& as_view(Source& source, std::optional<ScalarType> to = std::nullopt);

// The values as one packed run. Those that are encoded or permuted are copied for that.
ForeignView packed_values(Block block);

// The view of a plain tensor, which it owns.
ForeignView owning_view(const at::Tensor& tensor);

// As the function of that name in device/cuda.h, for all the host memory of an array.
void wait_for_downloads(const at::Tensor& tensor, c10::Device target, bool sync);
void wait_for_downloads(const Block& block, c10::Device target, bool sync);
void wait_for_downloads(const Source& source, c10::Device target, bool sync);

// Joins the columns of a table that has values into rows. The strides are in bytes. Called with the
// GIL. A long join releases it, uses torch's threads and can be interrupted. False if a value fails
// Fit(from, to, exact).
[[nodiscard]] bool interleave(const Parts& table, char* dst, ScalarType to, bool exact,
                              int64_t row_stride, int64_t column_stride);

}  // namespace tc
