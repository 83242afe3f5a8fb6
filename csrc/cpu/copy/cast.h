// Casts of packed runs of elements.
#pragma once

#include "cpu/core/dtype.h"

#include <c10/util/SmallVector.h>

namespace tc {

// The most elements that one call handles. Buffers of this length stay in the L1 cache.
constexpr int64_t kRunLength = 1024;
constexpr int64_t kLargestItem = 16;

class Caster {
 public:
  Caster(ScalarType from, ScalarType to, bool unit_range = false);

  // `src` may be misaligned.
  void operator()(const char* src, char* dst, int64_t count) const;

 private:
  using Loop = void (*)(const char* src, char* dst, int64_t count);
  // Narrow floats go through float32, as in torch. That also keeps the number of loops small.
  c10::SmallVector<Loop, 3> steps_;
};

}  // namespace tc
