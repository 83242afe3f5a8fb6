// cvt. An integer result is extended to 64 bits, since its register may be wider than its type.
#include <cmath>

#include "simulator/ptx/opcodes/floating.h"

namespace sim::ptx {
namespace {

enum Mode : uint32_t { kRoundsToInteger = 1, kStaysFinite = 2 };

template <class To, class From>
To cast(From value) {
  return To(value);
}

uint64_t integer_to_integer(const Instruction& instruction, const Sources& s) {
  const __int128 value = instruction.source_type->to_integer(s[0]);
  return instruction.saturates ? instruction.type->saturate(value)
                               : instruction.type->extend(value);
}

// Two saturated values go into the low bits, and push the third source upwards.
uint64_t pack_integers(const Instruction& instruction, const Sources& s) {
  const Type& type = *instruction.type;
  const auto narrow = [&](int32_t value) { return type.saturate(value) & low_bits(type.bits); };
  return (s[2] << type.bits | narrow(s[0])) << type.bits | narrow(s[1]);
}

double round_to_integer(double value, Rounding rounding) {
  if (rounding == Rounding::Zero) return std::trunc(value);
  if (rounding == Rounding::Down) return std::floor(value);
  return rounding == Rounding::Up ? std::ceil(value) : std::nearbyint(value);
}

// .ftz concerns only values of type f32.
double read_float(const Instruction& instruction, uint64_t bits) {
  const Type& type = *instruction.source_type;
  const double value = type.format == &kSingle
                           ? from_register<float>(instruction.flushes ? flushed(type, bits) : bits)
                           : type.to_double(bits);
  return instruction.mode & kRoundsToInteger ? round_to_integer(value, instruction.rounding)
                                             : value;
}

uint64_t write_float(const Instruction& instruction, double value) {
  const Type& type = *instruction.type;
  if (instruction.saturates) value = clamp_to_unit(value);
  if (instruction.rectifies && value <= 0) value = 0;
  if (!type.format) return std::bit_cast<uint64_t>(value);
  const uint64_t bits =
      type.format->encode(value, instruction.rounding, instruction.mode & kStaysFinite);
  return instruction.flushes && type.format == &kSingle ? flushed(type, bits) : bits;
}

uint64_t float_to_integer(const Instruction& instruction, const Sources& s) {
  const Type& type = *instruction.type;
  const double value = read_float(instruction, s[0]);
  if (std::abs(value) < 0x1p63) return type.saturate(int64_t(value));
  if (value == value) return type.saturate(__int128(std::clamp(value, -0x1p64, 0x1p64)));
  const bool gives_zero = type.bits < 64 && instruction.source_type->bits < 64;
  return gives_zero ? 0 : type.extend(uint64_t{1} << (type.bits - 1));
}

uint64_t integer_to_float(const Instruction& instruction, const Sources& s) {
  const __int128 value = instruction.source_type->to_integer(s[0]);
  uint64_t magnitude = value < 0 ? -value : value;
  if (!instruction.type->format) {
    const RoundingScope scope(instruction.rounding);
    const volatile double rounded = value < 0 ? double(int64_t(value)) : double(magnitude);
    return write_float(instruction, rounded);
  }
  // Bits that a double would lose are kept as one, which is all that the real rounding needs.
  if (magnitude >> 53 && magnitude & 0x7ff) magnitude = (magnitude & ~uint64_t{0x7ff}) | 0x800;
  return write_float(instruction, value < 0 ? -double(magnitude) : double(magnitude));
}

uint64_t float_to_float(const Instruction& instruction, const Sources& s) {
  const auto convert = [&](uint64_t bits) {
    return write_float(instruction, read_float(instruction, bits));
  };
  const Type &to = *instruction.type, &from = *instruction.source_type;
  if (to.elements == 1) return convert(s[0]);
  const bool is_packed = from.elements == 2;
  return convert(is_packed ? s[0] >> from.bits : s[0]) << to.bits |
         convert(is_packed ? s[0] : s[1]);
}

Handler extension_of(const Type& type) {
  if (type.bits == 8)
    return type.is_signed() ? lanewise<cast<int8_t, int8_t>> : lanewise<cast<uint8_t, uint8_t>>;
  return for_integer_type(type, []<class T>(T) -> Handler { return lanewise<cast<T, T>>; });
}

Handler integer_handler(const Instruction& instruction) {
  const Type &to = *instruction.type, &from = *instruction.source_type;
  if (instruction.saturates) return general<integer_to_integer>;
  if (to.bits <= from.bits) return extension_of(to);
  const bool keeps_extension = to.bits == 64 || to.is_signed() || !from.is_signed();
  return keeps_extension ? extension_of(from) : general<integer_to_integer>;
}

// The host's own conversion, where it gives the same result.
Handler host_handler(const Instruction& instruction) {
  const Type &to = *instruction.type, &from = *instruction.source_type;
  if (instruction.rounding != Rounding::Nearest || instruction.mode || instruction.flushes ||
      instruction.saturates || instruction.rectifies) {
    return nullptr;
  }
  if (to.name == "f64" && from.name == "f32") return lanewise<cast<double, float>>;
  if (to.name == "f32" && from.name == "f64") return lanewise<cast<float, double>>;
  if (from.is_float() || from.bits < 16 || (to.name != "f32" && to.name != "f64")) return nullptr;
  return for_integer_type(from, [&]<class T>(T) -> Handler {
    return to.bits == 32 ? lanewise<cast<float, T>> : lanewise<cast<double, T>>;
  });
}

void decode_pack(Decoder& decoder) {
  if (decoder.out.type->is_float() || decoder.out.type->bits > 16) decoder.refuse("these types");
  decoder.require("sat");
  decoder.take_type("s32");
  plain<2, general<pack_integers>>(decoder);
  if (decoder.take("b32")) decoder.source("b32");
}

constexpr std::string_view kTypes =
    "u32 u64 s32 s64 f32 f64 u16 s16 u8 s8 f16 bf16 tf32 f16x2 bf16x2 e4m3x2 e5m2x2";

void decode_float_modifiers(Decoder& decoder) {
  Instruction& out = decoder.out;
  out.flushes = decoder.take("ftz");
  const int to_integer = out.source_type->is_float() ? decoder.take_one("rni rzi rmi rpi") : -1;
  if (to_integer >= 0) {
    out.mode |= kRoundsToInteger;
    out.rounding = Rounding(to_integer);
  } else if (!out.type->is_float()) {
    decoder.refuse("no rounding to an integer");
  } else if (!decoder.take_rounding() && decoder.take("rna")) {
    out.rounding = Rounding::NearestAway;
  }
  if (!out.type->format) return;
  out.rectifies = decoder.take("relu");
  if (decoder.take("satfinite")) out.mode |= kStaysFinite;
}

void decode_convert(Decoder& decoder) {
  if (decoder.take("pack")) return decode_pack(decoder);
  Instruction& out = decoder.out;
  const Type &to = *out.type, &from = decoder.take_type(kTypes);
  if (from.elements > to.elements || (to.elements > 1 && !from.is_float()))
    decoder.refuse("these types");
  out.source_type = &from;
  out.saturates = decoder.take("sat");
  decoder.destination();
  for (uint32_t i = 0; i < to.elements / from.elements; ++i) decoder.source(from);
  if (!to.is_float() && !from.is_float()) {
    out.run = integer_handler(out);
    return;
  }
  decode_float_modifiers(decoder);
  if (!to.is_float()) {
    out.run = general<float_to_integer>;
  } else if (!(out.run = host_handler(out))) {
    out.run = from.is_float() ? general<float_to_float> : general<integer_to_float>;
  }
}

constexpr Opcode kOpcodes[] = {
    {"cvt", kTypes, decode_convert},
};

}  // namespace

constinit const Opcodes kConvertOpcodes = kOpcodes;

}  // namespace sim::ptx
