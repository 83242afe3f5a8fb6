// Copies and fills.
#pragma once

#include "simulator/driver/machine.h"

namespace sim {

// Rows of bytes. One row needs no pitch.
struct Rows {
  const void* start;
  size_t pitch = 0;
};
struct Extent {
  size_t width, rows = 1;
};

enum class Call { Blocking, Async };

// `kind` only says which sides have to be known to CUDA.
void copy(Rows target, Rows source, Extent extent, cudaMemcpyKind kind, cudaStream_t stream,
          Call call);
// Repeats the lowest `item_size` bytes of the value. The width counts bytes.
void fill(Rows target, uint32_t value, size_t item_size, Extent extent, cudaStream_t stream,
          Call call);

}  // namespace sim
