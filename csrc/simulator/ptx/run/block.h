// A block of threads: its shared memory, its barriers and the order in which its warps run.
#pragma once

#include "simulator/ptx/run/warp.h"

namespace sim::ptx {

constexpr uint32_t kBarriers = 16;
// One more, for an instruction that has this as its target.
constexpr uint32_t kClusterBarrier = kBarriers;

// The mode of a barrier instruction. Its operands are the barrier's number and a count of threads,
// which is 0 for the whole block. A reduction adds its predicate and its destination.
enum class BarrierMode : uint32_t { Sync, Arrive, Count, All, Any };

class Block {
 public:
  enum class Outcome {
    Finished,
    OutOfBudget,
    GaveWay,  // it may be waiting for another block
  };

  explicit Block(Grid& grid);

  // A block that has finished can be started again as another.
  void start(uint64_t index);
  // Warps take turns in order, each as far as it can go. So a read that no barrier orders after
  // another warp's write gives the same stale value in every run.
  Outcome run();

  uint64_t index = 0;
  Dim3 position;
  std::vector<char> shared;
  size_t shared_bytes = 0;  // without the padding
  bool has_spun = false;    // in this round of turns

 private:
  struct Barrier {
    uint32_t waiting_warps = 0;          // a bit for each
    uint32_t arrived = 0, expected = 0;  // in threads, with each warp counted as full
    uint32_t votes = 0, voters = 0;
    const Instruction* instruction = nullptr;
  };

  bool take_turn(uint32_t warp);
  void arrive(Warp& warp);
  void release_if_complete(Barrier& barrier);
  [[noreturn]] void report_deadlock() const;

  Grid& grid_;
  std::vector<std::unique_ptr<Warp>> warps_;  // null before the first turn and after the last
  uint32_t unfinished_ = 0;                   // a bit for each warp
  uint32_t next_warp_ = 0;
  bool has_run_ = false;     // whether any warp could, in this round
  uint64_t started_at_ = 0;  // the grid's count of instructions when this block last gave way
  std::array<Barrier, kBarriers + 1> barriers_;
};

}  // namespace sim::ptx
