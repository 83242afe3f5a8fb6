// Where each state space lies among generic addresses. Global memory takes those below 2^47.
#pragma once

#include "simulator/ptx/types.h"

namespace sim::ptx {

constexpr int kWindowShift = 48;

// A generic address is the window plus an offset. Within their own spaces, addresses of shared and
// local memory are bare offsets, because they have to fit in 32 bits. Those of constants and of a
// kernel's parameters always carry their window, so that no store can reach them.
constexpr uint64_t window_of(Space space) {
  return space == Space::Generic || space == Space::Global ? 0 : uint64_t(space) << kWindowShift;
}

constexpr Space space_of(uint64_t generic) {
  const uint64_t window = generic >> kWindowShift;
  const bool is_window = window >= uint64_t(Space::Shared) && window <= uint64_t(Space::Parameter);
  return is_window ? Space(window) : Space::Global;
}

// Plus the number of a definition in its module.
constexpr uint64_t kFunctionWindow = uint64_t{0xf} << kWindowShift;

// The lowest offsets are left out, so that a null pointer faults.
constexpr uint32_t kSharedBegin = 1024, kLocalBegin = 16;
constexpr uint32_t kLargestStack = 512 << 10;

// What memory holds before it is written: no plausible number, index or pointer.
constexpr unsigned char kPoison = 0xcd;
constexpr uint32_t kPoisonWord = kPoison * 0x01010101u;

}  // namespace sim::ptx
