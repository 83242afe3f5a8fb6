// Integer arithmetic. The low bits of a sum or a product depend only on the low bits of its terms,
// so one function of 64 bits often serves every width.
#include "simulator/ptx/opcodes/lanewise.h"

namespace sim::ptx {
namespace {

using Wide = unsigned __int128;

uint64_t add(uint64_t a, uint64_t b) {
  return a + b;
}
uint64_t subtract(uint64_t a, uint64_t b) {
  return a - b;
}
uint64_t negate(uint64_t a) {
  return -a;
}

template <class T>
uint64_t product(T a, T b) {
  return uint64_t(a) * uint64_t(b);
}

template <class T>
uint64_t product_plus(T a, T b, uint64_t c) {
  return product(a, b) + c;
}

template <class T>
T smaller(T a, T b) {
  return std::min(a, b);
}

template <class T>
T larger(T a, T b) {
  return std::max(a, b);
}

// PTX leaves a division by zero to the machine. The host would trap on it, and on INT_MIN / -1.
template <class T>
T quotient(T a, T b) {
  if (b == 0) return T(-1);
  return std::is_signed_v<T> && b == T(-1) ? T(-uint64_t(a)) : a / b;
}

template <class T>
T remainder(T a, T b) {
  if (b == 0) return T(-1);
  return std::is_signed_v<T> && b == T(-1) ? 0 : a % b;
}

uint64_t high_product(const Type& type, uint64_t a, uint64_t b) {
  return Wide(type.to_integer(a)) * Wide(type.to_integer(b)) >> type.bits;
}

uint64_t add_to_product(const Instruction& instruction, uint64_t product, uint64_t c) {
  const Type& type = *instruction.type;
  if (!instruction.saturates) return product + c;
  return type.saturate(type.to_integer(product) + type.to_integer(c));
}

uint64_t multiply_high(const Instruction& instruction, const Sources& s) {
  return add_to_product(instruction, high_product(*instruction.type, s[0], s[1]), s[2]);
}

// The mode is 1 for the high 32 bits of the 48.
uint64_t multiply_24(const Instruction& instruction, const Sources& s) {
  const Type narrow{"", instruction.type->kind, 24};
  const int64_t whole = narrow.extend(s[0]) * narrow.extend(s[1]);
  return add_to_product(instruction, whole >> 16 * instruction.mode, s[2]);
}

enum Elementwise : uint32_t { kAdd, kSubtract, kMinimum, kMaximum };

// The forms that saturate, rectify or hold two elements.
uint64_t elementwise(const Instruction& instruction, const Sources& s) {
  const Type& type = *instruction.type;
  uint64_t packed = 0;
  for (uint32_t i = 0; i < type.elements; ++i) {
    const int64_t a = type.element(s[0], i), b = type.element(s[1], i);
    const int64_t results[] = {a + b, a - b, std::min(a, b), std::max(a, b)};
    int64_t result = results[instruction.mode];
    if (instruction.saturates) result = type.saturate(result);
    if (instruction.rectifies) result = std::max<int64_t>(result, 0);
    packed |= (result & low_bits(type.bits)) << i * type.bits;
  }
  return packed;
}

uint64_t absolute(const Instruction& instruction, const Sources& s) {
  const uint64_t value = instruction.type->extend(s[0]);
  return int64_t(value) < 0 ? -value : value;
}

uint64_t difference_plus(const Instruction& instruction, const Sources& s) {
  const __int128 difference =
      instruction.type->to_integer(s[0]) - instruction.type->to_integer(s[1]);
  return s[2] + uint64_t(difference < 0 ? -difference : difference);
}

// Of `count` elements of the first source and as many bytes of the second, from the byte `mode`.
uint64_t dot_product(const Instruction& instruction, const Sources& s) {
  const Type left{"", instruction.type->kind, 32 / instruction.count};
  const Type right{"", instruction.source_type->kind, 8};
  uint64_t sum = s[2];
  for (uint32_t i = 0; i < instruction.count; ++i) {
    sum += left.element(s[0], i) * right.element(s[1], instruction.mode + i);
  }
  return sum;
}

enum CarryMode : uint32_t { kTakesCarry = 1, kGivesCarry = 2, kBorrows = 4, kLow = 8, kHigh = 16 };

void with_carry(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Type& type = *instruction.type;
  const uint32_t mode = instruction.mode;
  const std::vector<Operand>& operands = instruction.operands;
  for (uint32_t lane : Lanes{lanes}) {
    uint64_t first = warp.read(operands[1])[lane];
    if (mode & kLow) first *= warp.read(operands[2])[lane];
    if (mode & kHigh) first = high_product(type, first, warp.read(operands[2])[lane]);
    const Wide a = first & low_bits(type.bits);
    const Wide b = Wide(warp.read(operands.back())[lane] & low_bits(type.bits)) +
                   (mode & kTakesCarry && warp.carry >> lane & 1);
    const Wide result = mode & kBorrows ? a - b : a + b;
    warp.write(operands[0])[lane] = uint64_t(result);
    if (mode & kGivesCarry) {
      warp.carry = (warp.carry & ~lane_bit(lane)) | Mask(result >> type.bits & 1) << lane;
    }
  }
}

template <Elementwise Mode>
void decode_sum(Decoder& decoder) {
  Instruction& out = decoder.out;
  decoder.destination_and_sources(2);
  out.saturates = out.type->name == "s32" && decoder.take("sat");
  if (out.saturates || out.type->elements > 1) {
    out.mode = Mode;
    out.run = general<elementwise>;
  } else if (decoder.take("cc")) {
    out.mode = kGivesCarry | (Mode == kSubtract ? uint32_t{kBorrows} : 0);
    out.run = with_carry;
  } else {
    out.run = Mode == kAdd ? lanewise<add> : lanewise<subtract>;
  }
}

template <uint32_t Mode, int Count>
void decode_with_carry(Decoder& decoder) {
  decoder.destination_and_sources(Count);
  decoder.out.mode = Mode | (decoder.take("cc") ? uint32_t{kGivesCarry} : 0);
  if (Count == 3) decoder.out.mode |= decoder.require("lo hi") ? kHigh : kLow;
  decoder.out.run = with_carry;
}

template <bool Adds>
void decode_product(Decoder& decoder) {
  Instruction& out = decoder.out;
  if (Adds && decoder.take("cc")) {
    return decode_with_carry<kGivesCarry, 3>(decoder);
  }
  decoder.destination_and_sources(Adds ? 3 : 2);
  const auto exact = []<class T>(T) -> Handler {
    if constexpr (Adds)
      return lanewise<product_plus<T>>;
    else
      return lanewise<product<T>>;
  };
  const int part = decoder.require(out.type->bits < 64 ? "lo hi wide" : "lo hi");
  if (part == 0) {
    out.run = out.type->bits < 64 ? exact(uint32_t{}) : exact(uint64_t{});
  } else if (part == 2) {
    out.run = for_integer_type(*out.type, exact);
  } else {
    if (!Adds) decoder.constant(0);
    out.saturates = Adds && out.type->name == "s32" && decoder.take("sat");
    out.run = general<multiply_high>;
  }
}

template <bool Adds>
void decode_product_24(Decoder& decoder) {
  Instruction& out = decoder.out;
  decoder.destination_and_sources(Adds ? 3 : 2);
  if (!Adds) decoder.constant(0);
  out.mode = decoder.require("lo hi");
  out.saturates = Adds && out.mode && out.type->is_signed() && decoder.take("sat");
  out.run = general<multiply_24>;
}

template <bool GivesRemainder>
void decode_division(Decoder& decoder) {
  decoder.destination_and_sources(2);
  decoder.out.run = for_integer_type(*decoder.out.type, []<class T>(T) -> Handler {
    return lanewise<(GivesRemainder ? remainder<T> : quotient<T>)>;
  });
}

template <Elementwise Mode>
void decode_extreme(Decoder& decoder) {
  Instruction& out = decoder.out;
  decoder.destination_and_sources(2);
  out.mode = Mode;
  out.rectifies = out.type->is_signed() && out.type->bytes() == 4 && decoder.take("relu");
  out.run = for_integer_type(*out.type, []<class T>(T) -> Handler {
    return lanewise<(Mode == kMinimum ? smaller<T> : larger<T>)>;
  });
  if (out.rectifies || out.type->elements > 1) out.run = general<elementwise>;
}

template <uint32_t Count>
void decode_dot_product(Decoder& decoder) {
  decoder.out.source_type = &decoder.take_type("u32 s32");
  decoder.out.count = Count;
  if (Count == 2) decoder.out.mode = 2 * decoder.require("lo hi");
  decoder.destination_and_sources(3);
  decoder.out.run = general<dot_product>;
}

constexpr std::string_view kScalar = "s32 u32 s64 u64 s16 u16";
constexpr std::string_view kAny = "s32 u32 s64 u64 s16 u16 s16x2 u16x2";
constexpr std::string_view kLong = "s32 u32 s64 u64";

constexpr Opcode kOpcodes[] = {
    {"add", kAny, decode_sum<kAdd>},
    {"sub", kScalar, decode_sum<kSubtract>},
    {"addc", kLong, decode_with_carry<kTakesCarry, 2>},
    {"subc", kLong, decode_with_carry<kTakesCarry | kBorrows, 2>},
    {"madc", kLong, decode_with_carry<kTakesCarry, 3>},
    {"mul", kScalar, decode_product<false>},
    {"mad", kScalar, decode_product<true>},
    {"mul24", "s32 u32", decode_product_24<false>},
    {"mad24", "s32 u32", decode_product_24<true>},
    {"div", kScalar, decode_division<false>},
    {"rem", kScalar, decode_division<true>},
    {"min", kAny, decode_extreme<kMinimum>},
    {"max", kAny, decode_extreme<kMaximum>},
    {"neg", "s16 s32 s64", plain<1, lanewise<negate>>},
    {"abs", "s16 s32 s64", plain<1, general<absolute>>},
    {"sad", kScalar, plain<3, general<difference_plus>>},
    {"dp2a", "u32 s32", decode_dot_product<2>},
    {"dp4a", "u32 s32", decode_dot_product<4>},
};

}  // namespace

constinit const Opcodes kIntegerOpcodes = kOpcodes;

}  // namespace sim::ptx
