// When work on the host is worth torch's threads.
#pragma once

#include "cpu/compat/threads.h"
#include "cpu/core/python.h"

#include <ATen/Parallel.h>

#include <algorithm>

namespace tc {

constexpr int64_t kBytesPerThread = 256 << 10;  // also the least that is worth releasing the GIL

// Calls `work(first, last)` on ranges of `count` pieces, and is called with the GIL. For many bytes
// the work runs on torch's threads without the GIL, and can be interrupted.
template <class Work>
void for_pieces(int64_t count, int64_t bytes_each, const Work& work) {
  constexpr int64_t kBytesBetweenSignals = 256 << 20;
  if (bytes_each == 0) return;
  if (count * bytes_each <= kBytesPerThread) return work(0, count);
  const int64_t grain = at::divup(kBytesPerThread, bytes_each);
  const int64_t slab = at::divup(kBytesBetweenSignals, bytes_each);
  for (int64_t start = 0; start < count; start += slab) {
    if (start > 0) check_signals();
    const GilRelease released;
    on_torch_threads(start, std::min(start + slab, count), grain, work);
  }
}

}  // namespace tc
