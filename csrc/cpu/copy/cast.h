// Casts of packed runs of elements.
#pragma once

#include "cpu/core/dtype.h"

#include <c10/util/SmallVector.h>

#include <cstring>

namespace tc {

// Buffers of this many elements stay in the L1 cache.
constexpr int64_t kRunLength = 1024;
constexpr int64_t kLargestItem = 16;

class Caster {
 public:
  Caster(ScalarType from, ScalarType to, bool unit_range = false);

  // `src` may be misaligned. Within one dtype the bits stay, except that a true bool becomes 1.
  void operator()(const char* src, char* dst, int64_t count) const {
    if (steps_.size() == 1) return steps_[0](src, dst, count);
    if (steps_.empty()) return void(std::memcpy(dst, src, count * to_size_));
    cast_in_steps(src, dst, count);
  }

  // Wide items gain nothing from being packed first, so their casts can follow a stride.
  using StridedLoop = void (*)(const char* src, int64_t stride, char* dst, int64_t count);
  static StridedLoop strided_loop(ScalarType from, ScalarType to);
  // The same for uint8 to float32, as for one channel of an image. Null unless the stride is short.
  static StridedLoop channel_loop(int64_t stride, bool unit_range);

 private:
  using Loop = void (*)(const char* src, char* dst, int64_t count);
  void cast_in_steps(const char* src, char* dst, int64_t count) const;

  int64_t from_size_, to_size_;
  // Narrow floats go through float32, as in torch. That also keeps the number of loops small.
  c10::SmallVector<Loop, 3> steps_;
};

}  // namespace tc
