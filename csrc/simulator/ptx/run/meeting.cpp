#include "simulator/ptx/run/meeting.h"

namespace sim::ptx {
namespace {

using Positions = std::array<const Instruction*, kWarpSize>;

Mask members(const Warp& warp, const Instruction& instruction, uint32_t lane) {
  return Mask(warp.read(instruction.operands.back())[lane]) & warp.live;
}

bool can_meet(const Instruction& a, const Instruction& b) {
  return &a == &b ||
         (!a.is_aligned && a.together == b.together && a.mode == b.mode && a.type == b.type);
}

// Lanes may meet at different instructions of one kind, each with its own operands. These are
// gathered into spare registers, for a copy of the instruction, and its results handed back.
void execute_apart(Warp& warp, const Positions& positions, Mask lanes) {
  Instruction copy = *positions[first_lane(lanes)];
  Warp spare(warp.grid);
  spare.live = warp.live;
  spare.predicates.resize(kFirstPredicate + copy.operands.size());
  for (uint32_t i = 0; i < copy.operands.size(); ++i) {
    Operand& gathered = copy.operands[i];
    gathered = {nullptr, kFirstPredicate + i, gathered.is_predicate, gathered.is_written};
    for (uint32_t lane : Lanes{lanes}) {
      const Operand& own = positions[lane]->operands[i];
      if (own.is_predicate) {
        spare.set(gathered, lane_bit(lane), warp.test(own));
      } else {
        spare.write(gathered)[lane] = warp.read(own)[lane];
      }
    }
  }
  copy.together(spare, copy, lanes);
  for (uint32_t i = 0; i < copy.operands.size(); ++i) {
    if (!copy.operands[i].is_written) continue;
    for (uint32_t lane : Lanes{lanes}) {
      const Operand& own = positions[lane]->operands[i];
      if (own.is_predicate) {
        warp.set(own, lane_bit(lane), spare.test(copy.operands[i]));
      } else {
        warp.write(own)[lane] = spare.read(copy.operands[i])[lane];
      }
    }
  }
}

void meet(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Row& masks = warp.read(instruction.operands.back());
  uint64_t named = 0, named_by_all = kAllLanes;
  for_lanes(lanes, [&](size_t lane) {
    named |= masks[lane];
    named_by_all &= masks[lane];
  });
  for (uint32_t lane : Lanes{lanes & ~Mask(named_by_all)}) {
    if (!(masks[lane] >> lane & 1)) throw Fault{lane, "the thread is not in its own member mask"};
  }
  if (!(named & warp.live & ~lanes)) return instruction.together(warp, instruction, lanes);
  warp.wait(lanes, instruction);
  hold_meetings(warp);
}

}  // namespace

void make_collective(Instruction& instruction, Handler together) {
  instruction.role = Role::Collective;
  instruction.run = meet;
  instruction.together = together;
}

void hold_meetings(Warp& warp) {
  Positions positions{};
  Mask present = 0;
  for (const Path& path : warp.waiting) {
    if (path.next->role != Role::Collective) continue;
    present |= path.lanes;
    for (uint32_t lane : Lanes{path.lanes}) positions[lane] = path.next;
  }
  for (uint32_t leader : Lanes{present}) {
    if (!(present >> leader & 1)) continue;  // it has gone on with an earlier leader
    const Instruction& instruction = *positions[leader];
    const Mask group = members(warp, instruction, leader);
    if (group & ~present) continue;
    bool agree = true, are_apart = false;
    for (uint32_t lane : Lanes{group}) {
      agree &=
          can_meet(instruction, *positions[lane]) && members(warp, *positions[lane], lane) == group;
      are_apart |= positions[lane] != &instruction;
    }
    if (!agree) continue;
    try {
      if (are_apart) {
        execute_apart(warp, positions, group);
      } else {
        instruction.together(warp, instruction, group);
      }
    } catch (const Fault& fault) {  // the running instruction may be another one
      warp.fail(fault.lane, instruction, fault.reason);
    }
    warp.release(group);
    present &= ~group;
  }
}

}  // namespace sim::ptx
