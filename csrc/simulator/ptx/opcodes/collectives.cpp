// What the lanes of a warp compute together. The last operand is the mask of the members, and one
// instruction may serve several groups with different masks.
#include "simulator/ptx/addresses.h"
#include "simulator/ptx/opcodes/lanewise.h"
#include "simulator/ptx/run/meeting.h"

namespace sim::ptx {
namespace {

Mask group_of(const Warp& warp, const Instruction& instruction, Mask lanes, uint32_t lane) {
  return lanes & warp.read(instruction.operands.back())[lane];
}

enum Shuffle : uint32_t { kUp, kDown, kButterfly, kIndex };

// The operands are two destinations, the value, the lane or distance, and the segments' bounds.
template <Shuffle Mode>
void shuffle(Warp& warp, const Instruction& instruction, Mask lanes) {
  const std::vector<Operand>& operands = instruction.operands;
  const Row values = warp.read(operands[2]);
  const Row &choices = warp.read(operands[3]), &bounds = warp.read(operands[4]);
  Row& results = warp.write(operands[0]);
  Mask in_range = 0;
  for (uint32_t lane : Lanes{lanes}) {
    const int own = lane, choice = choices[lane] & 31, segment = bounds[lane] >> 8 & 31;
    const int bound = (own & segment) | (bounds[lane] & 31 & ~segment);
    const int sources[] = {own - choice, own + choice, own ^ choice,
                           (own & segment) | (choice & ~segment)};
    const bool is_in_range = Mode == kUp ? sources[Mode] >= bound : sources[Mode] <= bound;
    const int source = is_in_range ? sources[Mode] : own;
    // What a lane that takes no part gives is undefined.
    results[lane] = lanes >> source & 1 ? values[source] : kPoisonWord;
    in_range |= Mask{is_in_range} << lane;
  }
  warp.set(operands[1], lanes, in_range);
}

enum Vote : uint32_t { kAll, kAny, kUniform, kBallot };

void vote(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Mask votes = warp.test(instruction.operands[1]);
  Mask results = 0;
  for (uint32_t lane : Lanes{lanes}) {
    const Mask group = group_of(warp, instruction, lanes, lane), ayes = votes & group;
    if (instruction.mode == kBallot) {
      warp.write(instruction.operands[0])[lane] = ayes;
    } else {
      const bool outcomes[] = {ayes == group, ayes != 0, ayes == group || ayes == 0};
      results |= Mask{outcomes[instruction.mode]} << lane;
    }
  }
  if (instruction.mode != kBallot) warp.set(instruction.operands[0], lanes, results);
}

// The mode is 1 for match.all.
void match(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Row values = warp.read(instruction.operands[2]);
  Mask unanimous = 0;
  for (uint32_t lane : Lanes{lanes}) {
    const Mask group = group_of(warp, instruction, lanes, lane);
    Mask equal = 0;
    for (uint32_t other : Lanes{group}) {
      if (!instruction.type->extend(values[other] ^ values[lane])) equal |= lane_bit(other);
    }
    if (equal == group) unanimous |= lane_bit(lane);
    warp.write(instruction.operands[0])[lane] = instruction.mode && equal != group ? 0 : equal;
  }
  warp.set(instruction.operands[1], lanes, unanimous);
}

void reduce(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Row values = warp.read(instruction.operands[1]);
  while (lanes) {
    const Mask group = group_of(warp, instruction, lanes, first_lane(lanes));
    int64_t a = instruction.type->extend(values[first_lane(group)]);
    for (uint32_t lane : Lanes{group & (group - 1)}) {
      const int64_t b = instruction.type->extend(values[lane]);
      const int64_t results[] = {a + b, std::min(a, b), std::max(a, b), a & b, a | b, a ^ b};
      a = results[instruction.mode];
    }
    for (uint32_t lane : Lanes{group}) warp.write(instruction.operands[0])[lane] = a;
    lanes &= ~group;
  }
}

void elect(Warp& warp, const Instruction& instruction, Mask lanes) {
  Mask leaders = 0;
  for (uint32_t lane : Lanes{lanes}) {
    const uint32_t leader = first_lane(group_of(warp, instruction, lanes, lane));
    warp.write(instruction.operands[0])[lane] = leader;
    leaders |= lane_bit(leader);
  }
  warp.set(instruction.operands[1], lanes, leaders);
}

void active_mask(Warp& warp, const Instruction& instruction, Mask lanes) {
  for (uint32_t lane : Lanes{lanes}) warp.write(instruction.operands[0])[lane] = lanes;
}

void finish(Decoder& decoder, Handler together) {
  decoder.require("sync");
  decoder.source("b32");
  make_collective(decoder.out, together);
}

void decode_shuffle(Decoder& decoder) {
  constexpr Handler kHandlers[] = {shuffle<kUp>, shuffle<kDown>, shuffle<kButterfly>,
                                   shuffle<kIndex>};
  decoder.destination_and_predicate();
  for (int i = 0; i < 3; ++i) decoder.source("b32");
  finish(decoder, kHandlers[decoder.require("up down bfly idx")]);
}

void decode_vote(Decoder& decoder) {
  decoder.out.mode = decoder.require("all any uni ballot");
  decoder.out.mode == kBallot ? decoder.destination() : decoder.predicate_destination();
  decoder.predicate_source();
  finish(decoder, vote);
}

void decode_match(Decoder& decoder) {
  decoder.out.mode = decoder.require("any all");
  decoder.destination_and_predicate();
  decoder.source(*decoder.out.type);
  finish(decoder, match);
}

void decode_reduce(Decoder& decoder) {
  decoder.out.mode = decoder.require("add min max and or xor");
  decoder.destination_and_sources(1);
  finish(decoder, reduce);
}

void decode_elect(Decoder& decoder) {
  decoder.destination_and_predicate();
  finish(decoder, elect);
}

constexpr Opcode kOpcodes[] = {
    {"shfl", "b32", decode_shuffle},    {"vote", "pred b32", decode_vote},
    {"match", "b32 b64", decode_match}, {"redux", "u32 s32 b32", decode_reduce},
    {"elect", "", decode_elect},        {"activemask", "b32", plain<0, active_mask>},
};

}  // namespace

constinit const Opcodes kCollectiveOpcodes = kOpcodes;

}  // namespace sim::ptx
