// Sets of a warp's lanes.
#pragma once

#include "simulator/ptx/program.h"

namespace sim::ptx {

// Thrown by a handler. The warp adds the kernel, the thread and the instruction.
struct Fault {
  uint32_t lane;
  std::string reason;
};

inline uint32_t first_lane(Mask lanes) {
  return __builtin_ctz(lanes);
}

constexpr Mask lane_bit(uint32_t lane) {
  return Mask{1} << lane;
}

// for (uint32_t lane : Lanes{mask})
struct Lanes {
  Mask rest;

  Lanes begin() const { return *this; }
  Lanes end() const { return {0}; }
  bool operator==(const Lanes&) const = default;
  uint32_t operator*() const { return first_lane(rest); }
  void operator++() { rest &= rest - 1; }
};

// The same for common instructions, with a second loop for a whole warp that can be vectorised.
// The body for one lane must not read what that for another writes.
template <class Body>
[[gnu::always_inline]] inline void for_lanes(Mask lanes, Body body) {
  if (lanes == kAllLanes) {
#ifndef __clang__
#pragma GCC ivdep
#pragma GCC unroll 4
#endif
    for (size_t lane = 0; lane < kWarpSize; ++lane) body(lane);
  } else {
    for (uint32_t lane : Lanes{lanes}) body(lane);
  }
}

}  // namespace sim::ptx
