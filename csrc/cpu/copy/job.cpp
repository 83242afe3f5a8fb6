#include "cpu/copy/job.h"

#include <algorithm>

namespace tc {

void CopyJob::merge_axes() {
  Dims order;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) order.push_back(static_cast<int64_t>(axis));
  }
  std::sort(order.begin(), order.end(),
            [&](int64_t a, int64_t b) { return dst_strides[a] > dst_strides[b]; });

  Dims lengths, from_steps, to_steps;
  for (const int64_t axis : order) {
    int64_t src_span = 0;
    if (!lengths.empty() && !__builtin_mul_overflow(shape[axis], src_strides[axis], &src_span) &&
        from_steps.back() == src_span && to_steps.back() == shape[axis] * dst_strides[axis]) {
      lengths.back() *= shape[axis];
      from_steps.back() = src_strides[axis];
      to_steps.back() = dst_strides[axis];
    } else {
      lengths.push_back(shape[axis]);
      from_steps.push_back(src_strides[axis]);
      to_steps.push_back(dst_strides[axis]);
    }
  }
  if (lengths.empty()) {
    lengths.push_back(1);
    from_steps.push_back(static_cast<int64_t>(c10::elementSize(from)));
    to_steps.push_back(static_cast<int64_t>(c10::elementSize(to)));
  }
  shape = std::move(lengths);
  src_strides = std::move(from_steps);
  dst_strides = std::move(to_steps);
}

}  // namespace tc
