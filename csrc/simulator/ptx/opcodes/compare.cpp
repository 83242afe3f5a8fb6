// Comparisons and selections.
#include "simulator/ptx/opcodes/floating.h"

namespace sim::ptx {
namespace {

// A comparison is the set of the outcomes for which it holds. That is the instruction's mode.
enum Outcome : uint32_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8, kAnyOutcome = 15 };

// Listed by their sets, from 1.
constexpr std::string_view kFloatComparisons = "lt eq le gt ne ge num nan ltu equ leu gtu neu geu";
constexpr std::string_view kComparisons = "lt eq le gt ne ge";
constexpr std::string_view kUnsignedComparisons = "lo eq ls hi ne hs";

// How the result is joined to a further predicate. That is the instruction's target.
enum Junction : uint32_t { kAnd, kOr, kXor };

template <class T, uint32_t Outcomes>
bool holds(T a, T b) {
  if (Outcomes == kLess) return a < b;
  if (Outcomes == kEqual) return a == b;
  if (Outcomes == kGreater) return a > b;
  return Outcomes == (kLess | kEqual) ? a <= b : a >= b;
}

// The usual setp. With mode 1 the result is negated.
template <class T, uint32_t Outcomes>
void compare(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Row &a = warp.read(instruction.operands[1]), &b = warp.read(instruction.operands[2]);
  const auto test = [&](uint32_t lane) {
    return Mask{holds<T, Outcomes>(from_register<T>(a[lane]), from_register<T>(b[lane]))};
  };
  Mask results = 0;
  if (lanes == kAllLanes) {
#pragma GCC unroll 8
    for (int lane = kWarpSize - 1; lane >= 0; --lane) results = 2 * results + test(lane);
  } else {
    for (uint32_t lane : Lanes{lanes}) results |= test(lane) << lane;
  }
  warp.set(instruction.operands[0], lanes, instruction.mode ? ~results : results);
}

template <class T>
Handler usual_handler(uint32_t outcomes) {
  if (outcomes == kLess) return compare<T, kLess>;
  if (outcomes == kEqual) return compare<T, kEqual>;
  if (outcomes == kGreater) return compare<T, kGreater>;
  if constexpr (std::is_floating_point_v<T>) {
    if (outcomes == (kLess | kEqual)) return compare<T, kLess | kEqual>;
    if (outcomes == (kGreater | kEqual)) return compare<T, kGreater | kEqual>;
  }
  return nullptr;
}

bool choose_usual_handler(Instruction& out) {
  const Type& type = *out.source_type;
  if (out.flushes || (type.is_float() && type.bits < 32)) return false;
  for (bool negated : {false, true}) {
    const uint32_t possible = type.is_float() ? kAnyOutcome : kAnyOutcome - kUnordered;
    const uint32_t outcomes = negated ? possible & ~out.mode : out.mode;
    if (type.is_float()) {
      out.run = type.bits == 32 ? usual_handler<float>(outcomes) : usual_handler<double>(outcomes);
    } else {
      out.run = for_integer_type(type, [&]<class T>(T) { return usual_handler<T>(outcomes); });
    }
    if (out.run) {
      out.mode = negated;
      return true;
    }
  }
  return false;
}

Outcome outcome(const Instruction& instruction, uint64_t a, uint64_t b) {
  const Type& type = *instruction.source_type;
  const auto order = [](auto x, auto y) {
    return x < y ? kLess : x == y ? kEqual : x > y ? kGreater : kUnordered;
  };
  if (!type.is_float()) return order(type.to_integer(a), type.to_integer(b));
  if (!instruction.flushes) return order(type.to_double(a), type.to_double(b));
  return order(type.to_double(flushed(type, a)), type.to_double(flushed(type, b)));
}

// In the general forms the operands are a destination, two values and a predicate. setp adds its
// second destination.
Mask compare_element(const Warp& warp, const Instruction& instruction, Mask lanes,
                     uint32_t element) {
  const Row &a = warp.read(instruction.operands[1]), &b = warp.read(instruction.operands[2]);
  const uint32_t shift = element * instruction.source_type->bits;
  Mask results = 0;
  for (uint32_t lane : Lanes{lanes}) {
    if (instruction.mode & outcome(instruction, a[lane] >> shift, b[lane] >> shift))
      results |= lane_bit(lane);
  }
  return results;
}

Mask join(const Warp& warp, const Instruction& instruction, Mask results) {
  const Mask other = warp.test(instruction.operands[3]);
  return instruction.target == kAnd  ? results & other
         : instruction.target == kOr ? results | other
                                     : results ^ other;
}

void set_predicates(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Mask first = compare_element(warp, instruction, lanes, 0);
  const bool is_pair = instruction.source_type->elements == 2;
  const Mask second =
      join(warp, instruction, is_pair ? compare_element(warp, instruction, lanes, 1) : ~first);
  warp.set(instruction.operands[0], lanes, join(warp, instruction, first));
  warp.set(instruction.operands[4], lanes, second);
}

void set_value(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Type& type = *instruction.type;
  const bool is_pair = instruction.source_type->elements == 2;
  const uint64_t truth = type.is_float() ? type.from_double(1) : low_bits(is_pair ? 16 : type.bits);
  const Mask first = join(warp, instruction, compare_element(warp, instruction, lanes, 0));
  const Mask second =
      is_pair ? join(warp, instruction, compare_element(warp, instruction, lanes, 1)) : 0;
  Row& results = warp.write(instruction.operands[0]);
  for (uint32_t lane : Lanes{lanes}) {
    results[lane] = (first >> lane & 1) * truth | (second >> lane & 1) * truth << 16;
  }
}

// All that follows the destination. Returns whether there is a further predicate.
bool decode_comparison(Decoder& decoder, const Type& type) {
  Instruction& out = decoder.out;
  out.source_type = &type;
  out.flushes = decoder.take("ftz") && type.is_float() && type.bits < 64;
  const int position = type.kind == Type::Unsigned ? decoder.take_one(kUnsignedComparisons) : -1;
  out.mode =
      1 + (position >= 0 ? position
                         : decoder.require(type.is_float() ? kFloatComparisons : kComparisons));
  decoder.source(type);
  decoder.source(type);
  const int junction = decoder.take_one("and or xor");
  if (junction < 0) {
    out.operands.push_back({.index = kTruePredicate, .is_predicate = true});
    return false;
  }
  out.target = junction;
  decoder.predicate_source();
  return true;
}

constexpr std::string_view kCompared =
    "s32 u32 b32 s64 u64 b64 f32 f64 s16 u16 b16 f16 f16x2 bf16 bf16x2";

void decode_set_predicate(Decoder& decoder) {
  const Expression& results = decoder.next();
  const bool is_pair = results.kind == Expression::Pair;
  decoder.predicate_destination(is_pair ? results.items[0] : results);
  const bool is_joined = decode_comparison(decoder, *decoder.out.type);
  if (is_pair) {
    decoder.predicate_destination(results.items[1]);
  } else {
    decoder.discard_predicate();
  }
  if (is_pair || is_joined || !choose_usual_handler(decoder.out)) decoder.out.run = set_predicates;
}

void decode_set(Decoder& decoder) {
  decoder.destination();
  decode_comparison(decoder, decoder.take_type(kCompared));
  decoder.out.run = set_value;
}

void select(Warp& warp, const Instruction& instruction, Mask lanes) {
  const std::vector<Operand>& operands = instruction.operands;
  const uint64_t* choices[] = {warp.read(operands[2]).data(), warp.read(operands[1]).data()};
  const Mask chosen = warp.test(operands[3]);
  uint64_t* results = warp.write(operands[0]).data();
  for_lanes(lanes, [&](size_t lane) { results[lane] = choices[chosen >> lane & 1][lane]; });
}

void decode_select(Decoder& decoder) {
  plain<2, select>(decoder);
  decoder.predicate_source();
}

uint64_t select_by_sign(const Instruction& instruction, const Sources& s) {
  return outcome(instruction, s[2], 0) & (kEqual | kGreater) ? s[0] : s[1];
}

void decode_select_by_sign(Decoder& decoder) {
  decoder.out.source_type = &decoder.take_type("s32 f32");
  decoder.out.flushes = decoder.take("ftz");
  plain<2, general<select_by_sign>>(decoder);
  decoder.source(*decoder.out.source_type);
}

constexpr std::string_view kSelected = "b32 b64 b16 f32 f64 u32 u64 u16 s32 s64 s16";

constexpr Opcode kOpcodes[] = {
    {"setp", kCompared, decode_set_predicate},
    {"set", "u32 s32 u16 s16 f32 f16 f16x2 bf16 bf16x2", decode_set},
    {"selp", kSelected, decode_select},
    {"slct", kSelected, decode_select_by_sign},
};

}  // namespace

constinit const Opcodes kCompareOpcodes = kOpcodes;

}  // namespace sim::ptx
