// Thirty-two threads, which execute each instruction together for as long as they agree on it.
#pragma once

#include <cstdlib>

#include "simulator/ptx/run/pending_copies.h"
#include "simulator/ptx/run/stacks.h"

namespace sim::ptx {

class Block;
class Grid;

// Lanes that are at the same instruction and the same depth of calls.
struct Path {
  const Instruction* next;
  Mask lanes;
  uint32_t depth;
};

// Adds a value to a hash.
constexpr uint64_t mix(uint64_t hash, uint64_t value) {
  return (std::rotl(hash, 23) ^ value) * 0x9e3779b97f4a7c15 + 1;
}

class Warp {
 public:
  explicit Warp(Grid& grid);

  // A warp that has finished can be started again as another.
  void start(Block& block, uint32_t index);
  bool can_run() const { return !paths_.empty(); }
  // Takes a turn: runs until every lane has exited, waits for others or has been seen to spin.
  // Returns false if the grid's budget ran out first, and then the next call continues the turn.
  bool run();
  [[noreturn]] void fail(uint32_t lane, const Instruction& at, std::string_view reason) const;

  const Row& read(const Operand& operand) const {
    return operand.constant ? *operand.constant : rows[operand.index];
  }
  Row& write(const Operand& operand) { return rows[operand.index]; }
  Mask test(const Operand& operand) const {
    return predicates[operand.index] ^ (operand.negated ? kAllLanes : 0);
  }
  void set(const Operand& operand, Mask lanes, Mask values) {
    predicates[operand.index] = (predicates[operand.index] & ~lanes) | (values & lanes);
  }

  // For handlers: each takes lanes off the path that is running.
  void branch(Mask lanes, const Instruction& from, uint32_t target);
  void jump(Mask lanes, const Instruction* target, int change_of_depth);
  void exit(Mask lanes);
  void wait(Mask lanes, const Instruction& at);
  // Lets those of the waiting lanes go on after their instruction.
  void release(Mask lanes);
  // Tells the warp what a polling instruction has found, as a hash of addresses and values.
  void observe(const Instruction& instruction, Mask lanes, uint64_t finding);

  Grid& grid;
  const Program& program;
  Block* block = nullptr;
  uint32_t index = 0;  // in its block
  Mask live = 0;       // the lanes that have not exited
  std::vector<Path> waiting;

  Row* const rows;
  std::vector<Mask> predicates;
  Mask carry = 0;
  Stacks stacks;
  PendingCopies copies;
  uint64_t clock_step = 0;

 private:
  struct Free {
    void operator()(Row* rows) const { std::free(rows); }
  };

  void leave(Mask lanes);
  void schedule(Path path);
  void run_path();

  std::unique_ptr<Row, Free> storage_;
  std::vector<Path> paths_;    // sorted, with the one that runs first at the back
  std::vector<Path> resting_;  // they spin, and sit out the rest of the turn
  Mask active_ = 0;
  uint32_t depth_ = 0;
  const Instruction* stop_ = nullptr;  // where the running path has to look for others
  uint64_t turn_length_ = 0;

  std::array<uint64_t, 8> findings_{};  // the latest, since a loop may watch several flags
  uint32_t next_finding_ = 0;
  bool is_spinning_ = false;
};

}  // namespace sim::ptx
