// Branches, exits and the barriers of a block.
#include "simulator/ptx/decode/names.h"
#include "simulator/ptx/opcodes/lanewise.h"
#include "simulator/ptx/run/block.h"
#include "simulator/ptx/run/meeting.h"

namespace sim::ptx {
namespace {

void branch(Warp& warp, const Instruction& instruction, Mask lanes) {
  warp.branch(lanes, instruction, instruction.target);
}

void branch_by_index(Warp& warp, const Instruction& instruction, Mask lanes) {
  const std::vector<uint32_t>& targets = warp.program.branch_tables[instruction.target];
  for (uint32_t lane : Lanes{lanes}) {
    const uint32_t index = warp.read(instruction.operands[0])[lane];
    if (index >= targets.size()) throw Fault{lane, "the index is beyond the list of targets"};
    warp.branch(lane_bit(lane), instruction, targets[index]);
  }
}

void exit(Warp& warp, const Instruction&, Mask lanes) {
  warp.exit(lanes);
}

void trap(Warp&, const Instruction&, Mask lanes) {
  throw Fault{first_lane(lanes), "the kernel has trapped"};
}

void wait_at_barrier(Warp& warp, const Instruction& instruction, Mask lanes) {
  warp.wait(lanes, instruction);
}

const Label& label_of(Decoder& decoder, const Expression& expression) {
  return decoder.names.label(expression.name, decoder.statement.scope);
}

template <Handler Run>
void decode_transfer(Decoder& decoder) {
  decoder.take("uni");
  decoder.out.role = Role::Steers;
  decoder.out.run = Run;
}

void decode_branch(Decoder& decoder) {
  decode_transfer<branch>(decoder);
  decoder.out.target = decoder.names.instruction_at(label_of(decoder, decoder.next()));
}

void decode_branch_by_index(Decoder& decoder) {
  decode_transfer<branch_by_index>(decoder);
  decoder.require("idx");
  decoder.source("u32");
  std::vector<uint32_t> targets;
  for (const Expression& target : label_of(decoder, decoder.next()).targets) {
    targets.push_back(decoder.names.instruction_at(label_of(decoder, target)));
  }
  auto& tables = decoder.names.linker.program->branch_tables;
  decoder.out.target = tables.size();
  tables.push_back(std::move(targets));
}

void decode_warp_barrier(Decoder& decoder) {
  decoder.require("sync");
  decoder.source("b32");
  make_collective(decoder.out, do_nothing);
}

// A cluster is one block. Its threads count as arrived only once they wait.
void decode_cluster_barrier(Decoder& decoder) {
  Instruction& out = decoder.out;
  decoder.take_ordering();
  decoder.take("aligned");
  out.run = do_nothing;
  if (!decoder.require("arrive wait")) return;
  out.role = Role::Barrier;
  out.run = wait_at_barrier;
  out.target = kClusterBarrier;
  decoder.constant(kClusterBarrier);
  decoder.constant(0);
}

void decode_barrier(Decoder& decoder) {
  if (decoder.take("warp")) return decode_warp_barrier(decoder);
  if (decoder.take("cluster")) return decode_cluster_barrier(decoder);
  Instruction& out = decoder.out;
  decoder.take("cta");
  out.is_aligned = decoder.take("aligned") || decoder.opcode() == "bar";
  out.role = Role::Barrier;
  out.run = wait_at_barrier;
  out.mode = decoder.require("sync arrive red");
  const bool reduces = BarrierMode(out.mode) >= BarrierMode::Count;
  const Expression* result = reduces ? &decoder.next() : nullptr;
  decoder.source("u32");
  decoder.operands_left() > reduces ? decoder.source("u32") : decoder.constant(0);
  if (!reduces) return;
  out.mode += decoder.require("popc and or");
  decoder.predicate_source();
  const bool counts = BarrierMode(out.mode) == BarrierMode::Count;
  decoder.take_type(counts ? "u32" : "pred");
  counts ? decoder.destination(*result) : decoder.predicate_destination(*result);
}

// A kernel starts only when the one before it has ended, so there is nothing to wait for.
void decode_dependency(Decoder& decoder) {
  decoder.require("wait launch_dependents");
  decoder.out.run = do_nothing;
}

constexpr Opcode kOpcodes[] = {
    {"bra", "", decode_branch},           {"brx", "", decode_branch_by_index},
    {"exit", "", decode_transfer<exit>},  {"trap", "", decode_transfer<trap>},
    {"brkpt", "", decode_transfer<trap>}, {"bar", "", decode_barrier},
    {"barrier", "", decode_barrier},      {"griddepcontrol", "", decode_dependency},
};

}  // namespace

constinit const Opcodes kControlOpcodes = kOpcodes;

}  // namespace sim::ptx
