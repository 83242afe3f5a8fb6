// Moves between registers, the conversion of addresses, and the clocks.
#include "simulator/ptx/addresses.h"
#include "simulator/ptx/opcodes/lanewise.h"
#include "simulator/ptx/run/grid.h"

namespace sim::ptx {
namespace {

void add_offset(Warp& warp, const Instruction& instruction, Mask lanes) {
  uint64_t* results = warp.write(instruction.operands[0]).data();
  const uint64_t* values = warp.read(instruction.operands[1]).data();
  const uint64_t offset = instruction.offset;
  for_lanes(lanes, [&](size_t lane) { results[lane] = values[lane] + offset; });
}

// The instruction's count is that of the parts, and its mode their width.
void pack(Warp& warp, const Instruction& instruction, Mask lanes) {
  const uint32_t width = instruction.mode;
  Row packed{};
  for (uint32_t i = 0; i < instruction.count; ++i) {
    const Row& part = warp.read(instruction.operands[1 + i]);
    for_lanes(lanes,
              [&](size_t lane) { packed[lane] |= (part[lane] & low_bits(width)) << i * width; });
  }
  Row& results = warp.write(instruction.operands[0]);
  for_lanes(lanes, [&](size_t lane) { results[lane] = packed[lane]; });
}

void unpack(Warp& warp, const Instruction& instruction, Mask lanes) {
  const uint32_t width = instruction.mode;
  const Row packed = warp.read(instruction.operands.back());
  for (uint32_t i = 0; i < instruction.count; ++i) {
    Row& part = warp.write(instruction.operands[i]);
    for_lanes(lanes,
              [&](size_t lane) { part[lane] = packed[lane] >> i * width & low_bits(width); });
  }
}

void move_two_rows(Warp& warp, const Instruction& instruction, Mask lanes) {
  const std::vector<Operand>& operands = instruction.operands;
  for (uint32_t lane : Lanes{lanes}) {
    warp.write(operands[0])[lane] = warp.read(operands[2])[lane];
    warp.write(operands[1])[lane] = warp.read(operands[3])[lane];
  }
}

// In cycles and in nanoseconds alike. Time passes only when a kernel reads it or sleeps.
uint64_t now = 0;

// Each reading is further from the last, so a kernel that waits for a second takes a few hundred.
void read_clock(Warp& warp, const Instruction& instruction, Mask lanes) {
  constexpr uint64_t kShortestStep = 32, kLongestStep = 1 << 22;
  warp.clock_step = std::clamp(warp.clock_step + warp.clock_step / 8, kShortestStep, kLongestStep);
  now += warp.clock_step;
  for (uint32_t lane : Lanes{lanes})
    warp.write(instruction.operands[0])[lane] = now >> instruction.mode;
}

void sleep(Warp& warp, const Instruction& instruction, Mask lanes) {
  now += uint32_t(warp.read(instruction.operands[0])[first_lane(lanes)]);
}

void take_parts(Decoder& decoder, const Expression& vector, Type& part) {
  const size_t count = vector.items.size();
  if (count != 2 && count != 4) throw Error("a vector has to have 2 or 4 elements");
  decoder.out.count = count;
  decoder.out.mode = part.bits = decoder.out.type->bits / count;
}

void decode_move(Decoder& decoder) {
  Instruction& out = decoder.out;
  const auto has_parts = [&] {
    return decoder.peek().kind == Expression::Vector && decoder.peek().items.size() != 1;
  };
  Type part{"b32", Type::Bits, 0};
  if (has_parts()) {
    take_parts(decoder, decoder.peek(), part);
    decoder.destinations(out.count, part);
    decoder.source(*out.type);
    out.run = unpack;
    return;
  }
  decoder.destinations(1, *out.type);
  const std::string_view name = decoder.peek().name;
  if (has_parts()) {
    take_parts(decoder, decoder.peek(), part);
    decoder.sources(out.count, part);
    out.run = pack;
  } else if (position_in("%clock %clock64 %clock_hi %globaltimer %globaltimer_lo %globaltimer_hi",
                         name) >= 0) {
    decoder.next();
    out.mode = name.ends_with("_hi") ? 32 : 0;
    out.run = read_clock;
  } else {
    out.offset = decoder.value_or_address(decoder.next(), *out.type).offset;
    out.run = add_offset;
  }
}

// Either side is one register of 128 bits, or two of 64.
void decode_wide_move(Decoder& decoder) {
  const Type &whole = *decoder.out.type, &half = *find_type("b64");
  const auto count = [&] { return decoder.peek().kind == Expression::Vector ? 2 : 1; };
  decoder.destinations(count(), count() == 2 ? half : whole);
  decoder.sources(count(), count() == 2 ? half : whole);
  decoder.out.run = move_two_rows;
}

void take_named_space(Decoder& decoder) {
  decoder.take_space();
  if (decoder.out.space == Space::Generic) decoder.refuse("no state space");
}

void decode_convert_address(Decoder& decoder) {
  Instruction& out = decoder.out;
  const bool is_from_generic = decoder.take("to");
  take_named_space(decoder);
  decoder.destination();
  const Place place = decoder.value_or_address(decoder.next(), *out.type);
  // A variable knows its space better: a device function's parameter is in local memory.
  const Space space = place.space == Space::Generic ? out.space : place.space;
  const uint64_t window = space == Space::Shared || space == Space::Local ? window_of(space) : 0;
  out.offset = place.offset + (is_from_generic ? -window : window);
  out.run = add_offset;
}

void test_space(Warp& warp, const Instruction& instruction, Mask lanes) {
  Mask results = 0;
  for (uint32_t lane : Lanes{lanes}) {
    if (space_of(warp.read(instruction.operands[1])[lane]) == instruction.space)
      results |= lane_bit(lane);
  }
  warp.set(instruction.operands[0], lanes, results);
}

void decode_test_space(Decoder& decoder) {
  take_named_space(decoder);
  decoder.predicate_destination();
  decoder.source("u64");
  decoder.out.run = test_space;
}

void decode_sleep(Decoder& decoder) {
  decoder.source("u32");
  decoder.out.run = sleep;
}

constexpr Opcode kOpcodes[] = {
    {"mov", "b32 u32 b64 u64 f32 f64 b16 u16 s32 s64 s16", decode_move},
    {"mov", "b128", decode_wide_move},
    {"cvta", "u64", decode_convert_address},
    {"isspacep", "", decode_test_space},
    {"nanosleep", "u32", decode_sleep},
};

}  // namespace

constinit const Opcodes kMoveOpcodes = kOpcodes;

}  // namespace sim::ptx
