#include "simulator/ptx/run/block.h"

#include <utility>

#include "simulator/ptx/addresses.h"
#include "simulator/ptx/run/grid.h"

namespace sim::ptx {
namespace {

// After this many instructions of its threads, a block gives way even if it was not seen to spin.
constexpr uint64_t kLongestRun = 1 << 25;

bool is_reduction(const Instruction& instruction) {
  return BarrierMode(instruction.mode) >= BarrierMode::Count;
}

uint32_t operand_of(const Warp& warp, const Path& path, size_t index) {
  return warp.read(path.next->operands[index])[first_lane(path.lanes)];
}

[[noreturn]] void fail(const Warp& warp, const Path& path, std::string_view reason) {
  warp.fail(first_lane(path.lanes), *path.next, reason);
}

void check_same_instruction(const Warp& warp, const Path& path, const Instruction& other) {
  if (path.next != &other && path.next->is_aligned && other.is_aligned) {
    fail(warp, path, "deadlock: this barrier cannot be reached by threads that wait at another");
  }
}

}  // namespace

Block::Block(Grid& grid)
    : grid_(grid), warps_((grid.configuration.block.count() + kWarpSize - 1) / kWarpSize) {}

void Block::start(uint64_t new_index) {
  const Configuration& configuration = grid_.configuration;
  index = new_index;
  position = position_of(index, configuration.grid);
  const size_t dynamic = configuration.dynamic_shared_bytes;
  shared_bytes =
      dynamic ? grid_.program.dynamic_shared_offset + dynamic : grid_.kernel.shared_bytes;
  shared.assign(align_up(shared_bytes, 32), char(kPoison));
  grid_.budget -= shared.size() / 1024;
  unfinished_ = uint32_t(low_bits(warps_.size()));
  barriers_ = {};
  has_spun = has_run_ = false;
  started_at_ = grid_.counts.instructions;
}

Block::Outcome Block::run() {
  for (;;) {
    for (; next_warp_ < warps_.size(); ++next_warp_) {
      if (unfinished_ >> next_warp_ & 1 && !take_turn(next_warp_)) return Outcome::OutOfBudget;
    }
    next_warp_ = 0;
    if (!unfinished_) return Outcome::Finished;
    if (!std::exchange(has_run_, false)) report_deadlock();
    const bool is_overdue = grid_.counts.instructions - started_at_ > kLongestRun;
    if (!has_spun && !is_overdue) continue;
    if (!std::exchange(has_spun, false)) grid_.has_advanced = true;
    started_at_ = grid_.counts.instructions;
    return Outcome::GaveWay;
  }
}

bool Block::take_turn(uint32_t number) {
  std::unique_ptr<Warp>& warp = warps_[number];
  if (!warp) {
    warp = grid_.take_warp();
    warp->start(*this, number);
  }
  if (!warp->can_run()) return true;
  has_run_ = true;
  if (!warp->run()) return false;
  if (warp->live) {
    if (!warp->can_run()) arrive(*warp);
    return true;
  }
  grid_.give_back(std::move(warp));
  grid_.has_advanced = true;
  unfinished_ &= ~(1u << number);
  for (Barrier& barrier : barriers_) {
    if (barrier.arrived) release_if_complete(barrier);
  }
  return true;
}

// All the warp's threads wait or have exited. It arrives if they wait at the same barrier.
void Block::arrive(Warp& warp) {
  const Path first = warp.waiting.front();
  for (const Path& path : warp.waiting) {
    if (path.next->role != Role::Barrier) return;
    if (operand_of(warp, path, 0) != operand_of(warp, first, 0)) return;
    check_same_instruction(warp, path, *first.next);
  }
  const uint32_t number = operand_of(warp, first, 0), expected = operand_of(warp, first, 1);
  if (number >= kBarriers && first.next->target != kClusterBarrier) {
    fail(warp, first, "a block has only 16 barriers");
  }
  if (expected % kWarpSize) fail(warp, first, "the count of threads is not a multiple of 32");

  Barrier& barrier = barriers_[number];
  if (!barrier.instruction) {
    barrier.instruction = first.next;
    barrier.expected = expected;
  }
  // Warps with different jobs meet from different places, but then they give a count.
  if (!expected && !barrier.expected) check_same_instruction(warp, first, *barrier.instruction);
  barrier.arrived += kWarpSize;
  for (const Path& path : warp.waiting) {
    if (!is_reduction(*path.next)) continue;
    barrier.votes += std::popcount(warp.test(path.next->operands[2]) & path.lanes);
    barrier.voters += std::popcount(path.lanes);
  }
  if (BarrierMode(first.next->mode) == BarrierMode::Arrive) {
    warp.release(kAllLanes);
  } else {
    barrier.waiting_warps |= 1u << warp.index;
  }
  release_if_complete(barrier);
}

void Block::release_if_complete(Barrier& barrier) {
  const uint32_t running = std::popcount(unfinished_) * kWarpSize;
  if (barrier.arrived < (barrier.expected ? barrier.expected : running)) {
    // Warps that have exited are not waited for, even if a count of the whole block includes them.
    const bool counts_all = barrier.expected == warps_.size() * kWarpSize;
    if (!counts_all || barrier.waiting_warps != unfinished_) return;
  }
  for (uint32_t number : Lanes{barrier.waiting_warps}) {
    Warp& warp = *warps_[number];
    for (const Path& path : warp.waiting) {
      if (!is_reduction(*path.next)) continue;
      const Operand& result = path.next->operands[3];
      const auto mode = BarrierMode(path.next->mode);
      if (mode == BarrierMode::Count) {
        for (uint32_t lane : Lanes{path.lanes}) warp.write(result)[lane] = barrier.votes;
      } else {
        const uint32_t needed = mode == BarrierMode::All ? barrier.voters : 1;
        warp.set(result, path.lanes, barrier.votes >= needed ? kAllLanes : 0);
      }
    }
    warp.release(kAllLanes);
  }
  barrier = {};
}

void Block::report_deadlock() const {
  // Lanes that wait in vain for their own warp are the cause, and the barriers only follow.
  for (uint32_t number : Lanes{unfinished_}) {
    for (const Path& path : warps_[number]->waiting) {
      if (path.next->role == Role::Collective) {
        fail(*warps_[number], path, "deadlock: it waits for lanes of its warp that never come");
      }
    }
  }
  const Warp& warp = *warps_[first_lane(unfinished_)];
  fail(warp, warp.waiting.front(),
       "deadlock: this barrier cannot be reached by all the threads that it waits for");
}

}  // namespace sim::ptx
