#include "simulator/ptx/run/warp.h"

#include <utility>

#include "simulator/ptx/run/grid.h"
#include "simulator/ptx/run/meeting.h"
#include "simulator/ptx/run/special_registers.h"
#include "simulator/ptx/text/lexer.h"

namespace sim::ptx {
namespace {

// A turn of more instructions than this has computed something, whatever else it did.
constexpr uint64_t kLongestIdleTurn = 1024;
// After this many, a path gives way even if it was not seen to spin: it may wait in a way that
// polls do not show.
constexpr uint64_t kLongestTurn = 1 << 20;

// Lanes inside a call go before those outside it, and then those at the earlier instruction. So
// lanes that are ahead stay where they are until the others catch up, and the warp reconverges.
bool runs_before(const Path& a, const Path& b) {
  return a.depth != b.depth ? a.depth > b.depth : a.next < b.next;
}

// Large blocks from calloc cost nothing until they are touched.
Row* allocate_rows(uint32_t count) {
  void* rows = std::calloc(count, sizeof(Row));
  if (!rows) throw Error("the host has no memory for a kernel's registers");
  return static_cast<Row*>(rows);
}

std::string to_string(Dim3 at) {
  return '(' + std::to_string(at.x) + ',' + std::to_string(at.y) + ',' + std::to_string(at.z) + ')';
}

}  // namespace

Warp::Warp(Grid& grid)
    : grid(grid),
      program(grid.program),
      rows(allocate_rows(program.rows)),
      predicates(program.predicates),
      storage_(rows) {
  predicates[kTruePredicate] = kAllLanes;
}

void Warp::start(Block& new_block, uint32_t new_index) {
  block = &new_block;
  index = new_index;
  const uint64_t threads = grid.configuration.block.count() - index * kWarpSize;
  live = Mask(low_bits(std::min<uint64_t>(threads, kWarpSize)));
  findings_ = {};
  is_spinning_ = false;
  clock_step = 0;
  for (uint32_t row : program.special_rows) fill_special_row(*this, row);
  try {
    stacks.start(program.functions[0], rows[kFrameRow]);
  } catch (const Fault& fault) {
    fail(fault.lane, program.code[0], fault.reason);
  }
  grid.budget -= program.functions[0].frame_bytes / 32;
  paths_.push_back({program.code.data(), live, 0});
}

bool Warp::run() {
  while (!paths_.empty()) {
    if (grid.budget <= 0) return false;
    run_path();
  }
  for (const Path& path : resting_) schedule(path);
  resting_.clear();
  if (std::exchange(turn_length_, 0) > kLongestIdleTurn) grid.has_advanced = true;
  return true;
}

void Warp::run_path() {
  const Path path = paths_.back();
  paths_.pop_back();
  active_ = path.lanes;
  depth_ = path.depth;
  const bool may_meet = !paths_.empty() && paths_.back().depth == depth_;
  stop_ = may_meet ? paths_.back().next : program.code.data() + program.code.size();

  const Instruction* next = path.next;
  const Mask* const guards = predicates.data();
  try {
    do {
      const Instruction& instruction = *next++;
      const Mask lanes = path.lanes & (guards[instruction.guard] ^ instruction.guard_flip);
      if (lanes) instruction.run(*this, instruction, lanes);
    } while (next < stop_);
  } catch (const Fault& fault) {
    fail(fault.lane, next[-1], fault.reason);
  }

  const uint64_t steps = next - path.next;
  grid.counts.instructions += steps * (~path.lanes ? std::popcount(path.lanes) : kWarpSize);
  grid.budget -= steps;
  turn_length_ += steps;
  if (active_) schedule({next, active_, depth_});
}

void Warp::schedule(Path path) {
  auto place = paths_.end();
  while (place != paths_.begin() && runs_before(place[-1], path)) --place;
  if (place != paths_.begin() && !runs_before(path, place[-1])) {
    place[-1].lanes |= path.lanes;
  } else {
    paths_.insert(place, path);
  }
}

void Warp::leave(Mask lanes) {
  active_ &= ~lanes;
  stop_ = program.code.data();
}

void Warp::branch(Mask lanes, const Instruction& from, uint32_t target) {
  const Path path{&program.code[target], lanes, depth_};
  leave(lanes);
  const bool is_overdue = turn_length_ > kLongestTurn;
  if (path.next > &from || !(is_spinning_ || is_overdue)) return schedule(path);
  resting_.push_back(path);
  is_spinning_ = false;
  if (is_overdue) {
    turn_length_ = 0;
    grid.has_advanced = true;
  }
}

void Warp::jump(Mask lanes, const Instruction* target, int change_of_depth) {
  leave(lanes);
  schedule({target, lanes, depth_ + change_of_depth});
}

void Warp::exit(Mask lanes) {
  leave(lanes);
  live &= ~lanes;
  if (!copies.empty()) copies.complete_all(lanes);
  if (!waiting.empty()) hold_meetings(*this);
}

void Warp::wait(Mask lanes, const Instruction& at) {
  leave(lanes);
  waiting.push_back({&at, lanes, depth_});
}

void Warp::release(Mask lanes) {
  for (Path& path : waiting) {
    if (path.lanes & lanes) schedule({path.next + 1, path.lanes & lanes, path.depth});
    path.lanes &= ~lanes;
  }
  std::erase_if(waiting, [](const Path& path) { return !path.lanes; });
}

void Warp::observe(const Instruction& instruction, Mask lanes, uint64_t finding) {
  finding = mix(mix(finding, lanes), &instruction - program.code.data());
  if (std::ranges::find(findings_, finding) != findings_.end()) {
    is_spinning_ = block->has_spun = true;
    clock_step = 0;  // a timeout beside the flag must not expire at once
  } else {
    findings_[next_finding_++ % findings_.size()] = finding;
    grid.has_advanced = true;
  }
}

void Warp::fail(uint32_t lane, const Instruction& at, std::string_view reason) const {
  const Dim3 thread = position_of(index * kWarpSize + lane, grid.configuration.block);
  throw Error("kernel " + grid.kernel.name + ", thread " + to_string(thread) + " of block " +
              to_string(block->position) + ", at " + quoted(at.text) + ": " + std::string(reason));
}

}  // namespace sim::ptx
