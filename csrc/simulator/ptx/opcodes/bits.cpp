// Logic, shifts and bit fields.
#include "simulator/ptx/opcodes/lanewise.h"

namespace sim::ptx {
namespace {

uint64_t bit_and(uint64_t a, uint64_t b) {
  return a & b;
}
uint64_t bit_or(uint64_t a, uint64_t b) {
  return a | b;
}
uint64_t bit_xor(uint64_t a, uint64_t b) {
  return a ^ b;
}
uint64_t bit_not(uint64_t a) {
  return ~a;
}

uint64_t shift_left(uint64_t a, uint32_t amount) {
  return amount < 64 ? a << amount : 0;
}

template <class T>
uint64_t shift_right(T a, uint32_t amount) {
  if constexpr (std::is_signed_v<T>) return int64_t(a) >> std::min(amount, 63u);
  return amount < 64 ? uint64_t(a) >> amount : 0;
}

uint64_t logical_not(const Instruction& instruction, const Sources& s) {
  return !instruction.type->extend(s[0]);
}

// The fourth source has a bit for each combination of the bits of the other three.
uint64_t look_up(const Instruction&, const Sources& s) {
  uint64_t result = 0;
  for (int row = 0; row < 8; ++row) {
    const uint64_t matches =
        (row & 4 ? s[0] : ~s[0]) & (row & 2 ? s[1] : ~s[1]) & (row & 1 ? s[2] : ~s[2]);
    result |= matches & -(s[3] >> row & 1);
  }
  return result;
}

// An amount of bits, which the modifier .clamp stops at 32 and .wrap takes modulo 32.
uint32_t limited(const Instruction& instruction, uint32_t amount) {
  return instruction.saturates ? std::min(amount, 32u) : amount % 32;
}

// The mode is 1 for a shift to the right.
uint64_t funnel_shift(const Instruction& instruction, const Sources& s) {
  const uint64_t joined = s[1] << 32 | uint32_t(s[0]);
  const uint32_t amount = limited(instruction, s[2]);
  return instruction.mode ? joined >> amount : joined << amount >> 32;
}

uint64_t field_mask(const Instruction& instruction, const Sources& s) {
  return low_bits(limited(instruction, s[1])) << limited(instruction, s[0]);
}

uint64_t extend_field(const Instruction& instruction, const Sources& s) {
  const uint32_t bits = limited(instruction, s[1]);
  return bits ? Type{"", instruction.type->kind, bits}.extend(s[0]) : 0;
}

uint64_t count_ones(const Instruction& instruction, const Sources& s) {
  return std::popcount(instruction.type->extend(s[0]));
}

uint64_t count_leading_zeros(const Instruction& instruction, const Sources& s) {
  return instruction.type->bits - std::bit_width(instruction.type->extend(s[0]));
}

// The highest bit that differs from the sign. With mode 1, its distance from the top instead.
uint64_t find_highest(const Instruction& instruction, const Sources& s) {
  const Type& type = *instruction.type;
  const uint64_t value = type.extend(type.to_integer(s[0]) < 0 ? ~s[0] : s[0]);
  if (!value) return ~uint64_t{0};
  return instruction.mode ? type.bits - std::bit_width(value) : std::bit_width(value) - 1;
}

// The n-th one, counted upwards from a base, or downwards if n is negative.
uint64_t find_nth(const Instruction&, const Sources& s) {
  const int64_t n = int32_t(s[2]);
  uint32_t position = s[1];
  if (n == 0) return position < 32 && s[0] >> position & 1 ? position : ~uint64_t{0};
  for (int64_t left = n < 0 ? -n : n; position < 32; position += n < 0 ? -1 : 1) {
    if (s[0] >> position & 1 && --left == 0) return position;
  }
  return ~uint64_t{0};
}

uint64_t reverse(const Instruction& instruction, const Sources& s) {
  uint64_t value = __builtin_bswap64(s[0]);
  value = (value & 0x0f0f0f0f0f0f0f0f) << 4 | (value >> 4 & 0x0f0f0f0f0f0f0f0f);
  value = (value & 0x3333333333333333) << 2 | (value >> 2 & 0x3333333333333333);
  value = (value & 0x5555555555555555) << 1 | (value >> 1 & 0x5555555555555555);
  return value >> (64 - instruction.type->bits);
}

uint64_t extract_field(const Instruction& instruction, const Sources& s) {
  const Type& type = *instruction.type;
  const uint32_t position = s[1] & 0xff, length = s[2] & 0xff;
  const uint64_t value = type.extend(s[0]);
  const uint64_t shifted =
      type.is_signed() ? shift_right(int64_t(value), position) : shift_right(value, position);
  return length ? Type{"", type.kind, length}.extend(shifted) : 0;
}

uint64_t insert_field(const Instruction&, const Sources& s) {
  const uint32_t position = s[2] & 0xff;
  const uint64_t field = shift_left(low_bits(s[3] & 0xff), position);
  return (s[1] & ~field) | (shift_left(s[0], position) & field);
}

// Each nibble of the selector names a byte. Its top bit asks for that byte's sign instead.
uint32_t permute(uint32_t low, uint32_t high, uint32_t selector) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i, selector >>= 4) {
    const int8_t byte = bytes >> 8 * (selector & 7);
    result |= uint32_t(uint8_t(selector & 8 ? byte >> 7 : byte)) << 8 * i;
  }
  return result;
}

constexpr std::string_view kPermuteModes = "f4e b4e rc8 ecl ecr rc16";

uint64_t permute_by_mode(const Instruction& instruction, const Sources& s) {
  static constexpr uint16_t kSelectors[][4] = {
      {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
      {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
      {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
  return permute(s[0], s[1], kSelectors[instruction.mode][s[2] & 3]);
}

template <uint64_t (*F)(uint64_t, uint64_t)>
void combine_predicates(Warp& warp, const Instruction& instruction, Mask lanes) {
  const std::vector<Operand>& operands = instruction.operands;
  warp.set(operands[0], lanes, F(warp.test(operands[1]), warp.test(operands[2])));
}

template <uint64_t (*F)(uint64_t, uint64_t)>
void decode_logic(Decoder& decoder) {
  if (decoder.out.type->kind != Type::Predicate) return plain<2, lanewise<F>>(decoder);
  decoder.predicate_destination();
  decoder.predicate_source();
  decoder.predicate_source();
  decoder.out.run = combine_predicates<F>;
}

template <bool Negates>
void decode_predicate_copy(Decoder& decoder) {
  decoder.predicate_destination();
  decoder.predicate_source();
  decoder.out.operands.push_back(
      {.index = kTruePredicate, .is_predicate = true, .negated = !Negates});
  decoder.out.run = combine_predicates<bit_xor>;
}

void decode_shift_right(Decoder& decoder) {
  decoder.destination_and_sources(2);
  decoder.out.run = for_integer_type(
      *decoder.out.type, []<class T>(T) -> Handler { return lanewise<shift_right<T>>; });
}

template <int Count, Handler Run>
void decode_limited(Decoder& decoder) {
  decoder.out.saturates = decoder.require("wrap clamp");
  plain<Count, Run>(decoder);
}

void decode_funnel_shift(Decoder& decoder) {
  decoder.out.mode = decoder.require("l r");
  decode_limited<3, general<funnel_shift>>(decoder);
}

void decode_find(Decoder& decoder) {
  decoder.out.mode = decoder.take("shiftamt");
  plain<1, general<find_highest>>(decoder);
}

void decode_permute(Decoder& decoder) {
  const int mode = decoder.take_one(kPermuteModes);
  if (mode < 0) return plain<3, lanewise<permute>>(decoder);
  decoder.out.mode = mode;
  plain<3, general<permute_by_mode>>(decoder);
}

constexpr Opcode kOpcodes[] = {
    {"and", "b32 b64 b16 pred", decode_logic<bit_and>},
    {"or", "b32 b64 b16 pred", decode_logic<bit_or>},
    {"xor", "b32 b64 b16 pred", decode_logic<bit_xor>},
    {"not", "b32 b64 b16", plain<1, lanewise<bit_not>>},
    {"not", "pred", decode_predicate_copy<true>},
    {"mov", "pred", decode_predicate_copy<false>},
    {"cnot", "b32 b64 b16", plain<1, general<logical_not>>},
    {"lop3", "b32", plain<4, general<look_up>>},
    {"shl", "b32 b64 b16", plain<2, lanewise<shift_left>>},
    {"shr", "u32 s32 u64 s64 u16 s16 b32 b64 b16", decode_shift_right},
    {"shf", "b32", decode_funnel_shift},
    {"bmsk", "b32", decode_limited<2, general<field_mask>>},
    {"szext", "u32 s32", decode_limited<2, general<extend_field>>},
    {"popc", "b32 b64", plain<1, general<count_ones>>},
    {"clz", "b32 b64", plain<1, general<count_leading_zeros>>},
    {"bfind", "u32 s32 u64 s64", decode_find},
    {"fns", "b32", plain<3, general<find_nth>>},
    {"brev", "b32 b64", plain<1, general<reverse>>},
    {"bfe", "u32 s32 u64 s64", plain<3, general<extract_field>>},
    {"bfi", "b32 b64", plain<4, general<insert_field>>},
    {"prmt", "b32", decode_permute},
};

}  // namespace

constinit const Opcodes kBitOpcodes = kOpcodes;

}  // namespace sim::ptx
