// Arithmetic in f16 and bf16, alone and in pairs. It is done in double and rounded once more.
#include <cmath>

#include "simulator/ptx/opcodes/floating.h"

namespace sim::ptx {
namespace {

using Values = std::array<double, 3>;
using Operation = double (*)(uint32_t mode, const Values&);

double add(uint32_t, const Values& v) {
  return v[0] + v[1];
}
double subtract(uint32_t, const Values& v) {
  return v[0] - v[1];
}
double multiply(uint32_t, const Values& v) {
  return v[0] * v[1];
}
double extreme_of(uint32_t mode, const Values& v) {
  return extreme(mode, v[0], v[1]);
}
double exponential(uint32_t, const Values& v) {
  return std::exp2(v[0]);
}
double hyperbolic_tangent(uint32_t, const Values& v) {
  return std::tanh(v[0]);
}

// The product is exact. An inexact sum is moved to its odd neighbour, so that the second rounding
// cannot take it for a tie.
double fused(uint32_t, const Values& v) {
  const double product = v[0] * v[1], sum = product + v[2];
  const double part = sum - product, error = (product - (sum - part)) + (v[2] - part);
  const uint64_t bits = std::bit_cast<uint64_t>(sum);
  if (!std::isfinite(sum) || error == 0 || bits & 1) return sum;
  return std::bit_cast<double>((error > 0) == (sum > 0) ? bits + 1 : bits - 1);
}

template <const Format& Half, int Count, Operation F>
uint64_t compute(const Instruction& instruction, const Sources& s) {
  const Type& type = *instruction.type;
  const auto flush = [&](uint64_t bits) {
    return instruction.flushes ? flushed(type, bits) : bits;
  };
  uint64_t packed = 0;
  for (uint32_t shift = 0; shift < 16 * type.elements; shift += 16) {
    Values values{};
    for (int i = 0; i < Count; ++i) values[i] = Half.decode(flush(s[i] >> shift));
    double result = F(instruction.mode, values);
    if (instruction.saturates) result = clamp_to_unit(result);
    if (instruction.rectifies && result <= 0) result = 0;
    packed |= flush(Half.encode(result)) << shift;
  }
  return packed;
}

template <int Count, Operation F>
void finish(Decoder& decoder) {
  decoder.out.flushes = decoder.take("ftz");
  decoder.destination_and_sources(Count);
  decoder.out.run = decoder.out.type->format == &kHalf ? general<compute<kHalf, Count, F>>
                                                       : general<compute<kBrainFloat, Count, F>>;
}

template <int Count, Operation F>
void decode_basic(Decoder& decoder) {
  decoder.take("rn");
  decoder.out.saturates = decoder.take("sat");
  decoder.out.rectifies = Count == 3 && decoder.take("relu");
  finish<Count, F>(decoder);
}

void decode_extreme(Decoder& decoder) {
  decoder.out.mode = take_extreme_mode(decoder);
  finish<2, extreme_of>(decoder);
}

template <Operation F>
void decode_function(Decoder& decoder) {
  decoder.require("approx");
  finish<1, F>(decoder);
}

constexpr std::string_view kHalves = "f16 f16x2 bf16 bf16x2";

constexpr Opcode kOpcodes[] = {
    {"add", kHalves, decode_basic<2, add>},
    {"sub", kHalves, decode_basic<2, subtract>},
    {"mul", kHalves, decode_basic<2, multiply>},
    {"fma", kHalves, decode_basic<3, fused>},
    {"min", kHalves, decode_extreme},
    {"max", kHalves, decode_extreme},
    {"ex2", kHalves, decode_function<exponential>},
    {"tanh", kHalves, decode_function<hyperbolic_tangent>},
};

}  // namespace

constinit const Opcodes kHalfOpcodes = kOpcodes;

}  // namespace sim::ptx
