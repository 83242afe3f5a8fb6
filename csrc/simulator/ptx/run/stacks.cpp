#include "simulator/ptx/run/stacks.h"

#include <cstring>

#include "simulator/ptx/addresses.h"

namespace sim::ptx {

void Stacks::start(const Function& kernel, Row& frames) {
  const uint32_t frame = align_up(kLocalBegin, kernel.frame_alignment);
  const uint32_t end = frame + kernel.frame_bytes;
  frames.fill(frame);
  top.fill(end);
  if (kernel.frame_bytes == 0 && end == kLocalBegin) return;
  reserve(0, end);
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) std::memset(memory(lane), kPoison, end);
}

uint32_t Stacks::push(uint32_t lane, uint64_t size, uint64_t alignment) {
  const uint64_t begin = align_up(top[lane], alignment);
  const uint64_t end = begin + std::min<uint64_t>(size, kLargestStack);
  reserve(lane, end);
  std::memset(memory(lane) + top[lane], kPoison, end - top[lane]);
  top[lane] = end;
  return begin;
}

void Stacks::reserve(uint32_t lane, uint64_t size) {
  if (size <= capacity_) return;
  if (size > kLargestStack) throw Fault{lane, "its stack has overflowed 512 KiB"};
  const uint32_t capacity = std::bit_ceil(size);
  std::vector<char> bytes(size_t{capacity} * kWarpSize);
  for (uint32_t other = 0; other < kWarpSize; ++other) {
    std::copy_n(memory(other), capacity_, bytes.data() + size_t{other} * capacity);
  }
  bytes_ = std::move(bytes);
  capacity_ = capacity;
}

}  // namespace sim::ptx
