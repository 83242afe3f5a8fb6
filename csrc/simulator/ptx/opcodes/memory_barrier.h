// The 8 bytes of an mbarrier, whose layout is opaque to kernels.
#pragma once

#include "simulator/ptx/opcodes/memory.h"

namespace sim::ptx {

// A phase ends once no arrival is pending and no bytes are under way.
struct MemoryBarrier {
  static constexpr uint64_t kInitialised = 1;  // which neither zeros nor poison give

  uint64_t expected : 20, pending : 20;
  int64_t bytes : 21;  // negative if a copy has ended before it was announced
  uint64_t phase : 1, mark : 2;
};

struct BarrierChange {
  uint32_t arrivals = 0;
  bool drops = false;  // those who arrive are not expected in later phases
  int64_t bytes = 0;
};

inline char* locate_barrier(Warp& warp, Space space, uint64_t address, uint32_t lane) {
  return locate(warp, {sizeof(MemoryBarrier), space, true}, address, lane);
}

// Returns the state from before.
inline uint64_t change_barrier(char* pointer, BarrierChange change, uint32_t lane) {
  auto barrier = load_as<MemoryBarrier>(pointer);
  const auto before = load_as<uint64_t>(pointer);
  if (barrier.mark != barrier.kInitialised) throw Fault{lane, "the mbarrier is not initialised"};
  if (change.arrivals > barrier.pending) {
    throw Fault{lane, "the mbarrier does not expect this many arrivals"};
  }
  if (std::abs(barrier.bytes + change.bytes) >= 1 << 20) {
    throw Fault{lane, "the mbarrier cannot count this many bytes"};
  }
  if (change.drops) barrier.expected -= change.arrivals;
  barrier.pending -= change.arrivals;
  barrier.bytes += change.bytes;
  if (barrier.pending == 0 && barrier.bytes == 0) {
    barrier.pending = barrier.expected;
    barrier.phase ^= 1;
  }
  store_as(pointer, barrier);
  return before;
}

}  // namespace sim::ptx
