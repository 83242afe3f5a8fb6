// The local memory of a warp's threads, and the calls that they are in.
#pragma once

#include "simulator/ptx/run/lanes.h"

namespace sim::ptx {

struct Activation {
  const Function* function;
  const Instruction* call;
  uint32_t caller_frame, caller_top;
  bool has_saved_registers;  // the function was already active in this thread
};

class Stacks {
 public:
  // Gives every lane the kernel's frame, and writes its address to `frames`.
  void start(const Function& kernel, Row& frames);
  // Returns the address of new, poisoned memory. It may move what `memory` has returned.
  uint32_t push(uint32_t lane, uint64_t size, uint64_t alignment);
  // At address 0.
  char* memory(uint32_t lane) { return bytes_.data() + size_t{lane} * capacity_; }

  std::array<uint32_t, kWarpSize> top{};  // the end of the valid addresses
  std::array<std::vector<Activation>, kWarpSize> activations;
  std::array<std::vector<uint64_t>, kWarpSize> saved_registers;

 private:
  void reserve(uint32_t lane, uint64_t size);

  std::vector<char> bytes_;
  uint32_t capacity_ = 0;  // of each lane
};

}  // namespace sim::ptx
