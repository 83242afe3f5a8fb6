// One pass over strided memory that may swap bytes and cast. The host and the device both run it.
#pragma once

#include "cpu/core/shape.h"

#include <c10/core/ScalarType.h>

namespace tc {

struct CopyJob {
  const char* src = nullptr;
  c10::ScalarType from = c10::ScalarType::Undefined;
  bool swapped = false;
  char* dst = nullptr;  // aligned, in native byte order, and apart from the source
  c10::ScalarType to = c10::ScalarType::Undefined;
  Dims shape;
  Dims src_strides;  // in bytes
  Dims dst_strides;
  bool unit_range = false;  // on the host only: uint8 is divided by 255 on its way to a float

  // Whether the bytes of an element only move. Bools do not: any byte but 0 becomes 1.
  bool moves_bits() const { return from == to && from != c10::ScalarType::Bool; }

  // Leaves the fewest axes that describe the same copy, at least one, in the order of the result.
  void merge_axes();
};

}  // namespace tc
