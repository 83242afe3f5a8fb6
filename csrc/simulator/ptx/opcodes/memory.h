// What the opcodes that access memory share.
#pragma once

#include <cstring>

#include "simulator/ptx/opcodes/lanewise.h"
#include "simulator/ptx/run/access.h"

namespace sim::ptx {

template <class T>
T load_as(const char* pointer) {
  T value;
  std::memcpy(&value, pointer, sizeof value);
  return value;
}

template <class T>
void store_as(char* pointer, T value) {
  std::memcpy(pointer, &value, sizeof value);
}

// There are no caches, so hints to them change nothing. Returns whether the instruction ends with
// an operand that holds a cache policy.
inline bool take_cache_hints(Decoder& decoder) {
  decoder.take(
      "L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate");
  decoder.take("L2::evict_normal L2::evict_first L2::evict_last");
  decoder.take("L2::64B L2::128B L2::256B");
  return decoder.take("L2::cache_hint");
}

}  // namespace sim::ptx
