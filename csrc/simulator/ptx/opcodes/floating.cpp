// Arithmetic in f32 and f64. What a GPU approximates is computed to full precision, which is
// within the error that PTX allows.
#include "simulator/ptx/opcodes/floating.h"

#include <cmath>
#include <limits>

namespace sim::ptx {
namespace {

template <class T>
struct Arithmetic {
  static T add(T a, T b) { return a + b; }
  static T subtract(T a, T b) { return a - b; }
  static T multiply(T a, T b) { return a * b; }
  static T divide(T a, T b) { return a / b; }
  static T fused(T a, T b, T c) { return std::fma(a, b, c); }
  static T reciprocal(T a) { return 1 / a; }
  static T root(T a) { return std::sqrt(a); }
  static T reciprocal_root(T a) { return T(1 / std::sqrt(double{a})); }
};
using Single = Arithmetic<float>;
using Double = Arithmetic<double>;

float sine(float a) {
  return std::sin(a);
}
float cosine(float a) {
  return std::cos(a);
}
float logarithm(float a) {
  return std::log2(a);
}
float exponential(float a) {
  return std::exp2(a);
}
float hyperbolic_tangent(float a) {
  return std::tanh(a);
}

// div.approx multiplies by a reciprocal, which underflows for the largest divisors.
float divide_roughly(float a, float b) {
  return std::abs(b) > 0x1p126f ? a * std::copysign(0.0f, b) : a / b;
}

float flush(float a) {
  return std::abs(a) < std::numeric_limits<float>::min() ? std::copysign(0.0f, a) : a;
}

// Adds .ftz alone to an operation. It deserves fast handlers, since CuPy compiles everything so.
template <auto F>
struct Flushing;

template <class... Floats, float (*F)(Floats...)>
struct Flushing<F> {
  static float compute(Floats... sources) { return flush(F(flush(sources)...)); }
};

// Adds the modifiers .ftz and .sat to an operation.
template <class T, class... Rest>
uint64_t apply(T (*operation)(T, Rest...), const Instruction& instruction, const Sources& s) {
  constexpr Type kType{"", Type::Float, 8 * sizeof(T), 1, sizeof(T) == 4 ? &kSingle : nullptr};
  const auto settle = [&](uint64_t bits) {
    return instruction.flushes ? flushed(kType, bits) : bits;
  };
  const T result = [&]<size_t... I>(std::index_sequence<I...>) {
    return operation(from_register<T>(settle(s[I]))...);
  }(std::index_sequence_for<T, Rest...>{});
  return settle(to_register(instruction.saturates ? clamp_to_unit(result) : result));
}

template <auto F>
uint64_t modified(const Instruction& instruction, const Sources& s) {
  return apply(F, instruction, s);
}

template <auto F>
void rounded(Warp& warp, const Instruction& instruction, Mask lanes) {
  const RoundingScope scope(instruction.rounding);
  general<modified<F>>(warp, instruction, lanes);
}

// Without the processor's own instruction, each lane costs a call of the C library.
template <auto F>
[[gnu::target("avx2,fma"), gnu::flatten]] void with_host_fma(Warp& warp,
                                                             const Instruction& instruction,
                                                             Mask lanes) {
  Lanewise<F>::run(warp, instruction, lanes, typename Lanewise<F>::Indices{});
}

bool is_single(const Decoder& decoder) {
  return decoder.out.type->bits == 32;
}

bool has_fast_handler(const Decoder& decoder) {
  const Instruction& out = decoder.out;
  return out.rounding == Rounding::Nearest && !out.saturates &&
         (is_single(decoder) || !out.flushes);
}

template <int Count, auto OfSingle, auto OfDouble>
void choose_handler(Decoder& decoder) {
  Instruction& out = decoder.out;
  decoder.destination_and_sources(Count);
  if (!has_fast_handler(decoder)) {
    out.run = is_single(decoder) ? rounded<OfSingle> : rounded<OfDouble>;
  } else if (out.flushes) {
    out.run = lanewise<Flushing<OfSingle>::compute>;
  } else {
    out.run = is_single(decoder) ? lanewise<OfSingle> : lanewise<OfDouble>;
  }
}

template <int Count, auto OfSingle, auto OfDouble>
void decode_basic(Decoder& decoder) {
  decoder.take_rounding();
  decoder.out.flushes = is_single(decoder) && decoder.take("ftz");
  decoder.out.saturates = is_single(decoder) && decoder.take("sat");
  choose_handler<Count, OfSingle, OfDouble>(decoder);
}

void decode_fused(Decoder& decoder) {
  decode_basic<3, Single::fused, Double::fused>(decoder);
  if (has_fast_handler(decoder) && __builtin_cpu_supports("avx2") &&
      __builtin_cpu_supports("fma")) {
    decoder.out.run = decoder.out.flushes  ? with_host_fma<Flushing<Single::fused>::compute>
                      : is_single(decoder) ? with_host_fma<Single::fused>
                                           : with_host_fma<Double::fused>;
  }
}

template <int Count, auto OfSingle, auto OfDouble>
void decode_rounded_or_approximate(Decoder& decoder) {
  if (!decoder.take_rounding()) decoder.require(Count == 2 ? "full" : "approx");
  decoder.out.flushes = decoder.take("ftz");
  choose_handler<Count, OfSingle, OfDouble>(decoder);
}

template <int Count, auto F>
void decode_approximate(Decoder& decoder) {
  decoder.out.flushes = decoder.take("ftz");
  plain<Count, rounded<F>>(decoder);
}

template <auto F>
void decode_function(Decoder& decoder) {
  decoder.require("approx");
  decode_approximate<1, F>(decoder);
}

void decode_division(Decoder& decoder) {
  if (is_single(decoder) && decoder.take("approx"))
    return decode_approximate<2, divide_roughly>(decoder);
  decode_rounded_or_approximate<2, Single::divide, Double::divide>(decoder);
}

template <class T>
uint64_t extreme_of(const Instruction& instruction, const Sources& s) {
  const auto value = [&](uint64_t bits) {
    return from_register<T>(instruction.flushes ? flushed(*instruction.type, bits) : bits);
  };
  return to_register(extreme(instruction.mode, value(s[0]), value(s[1])));
}

void decode_extreme(Decoder& decoder) {
  decoder.destination_and_sources(2);
  decoder.out.mode = take_extreme_mode(decoder);
  decoder.out.flushes = is_single(decoder) && decoder.take("ftz");
  decoder.out.run = is_single(decoder) ? general<extreme_of<float>> : general<extreme_of<double>>;
}

// Signs are changed as bits, for every floating-point type. The mode is 1 for neg and 0 for abs.
uint64_t change_sign(const Instruction& instruction, const Sources& s) {
  const Type& type = *instruction.type;
  const uint64_t sign = uint64_t{1} << (type.bits - 1);
  uint64_t packed = 0;
  for (uint32_t i = 0; i < type.elements; ++i) {
    uint64_t bits = type.element(s[0], i);
    if (instruction.flushes) bits = flushed(type, bits);
    packed |= (instruction.mode ? bits ^ sign : bits & ~sign) << i * type.bits;
  }
  return packed;
}

void decode_sign(Decoder& decoder) {
  decoder.out.mode = decoder.opcode() == "neg";
  decoder.out.flushes = decoder.take("ftz");
  plain<1, general<change_sign>>(decoder);
}

uint64_t copy_sign(const Instruction& instruction, const Sources& s) {
  const uint64_t magnitude = low_bits(instruction.type->bits - 1);
  return (s[0] & ~magnitude) | (s[1] & magnitude);
}

void test_class(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Type& type = *instruction.type;
  Mask results = 0;
  for (uint32_t lane : Lanes{lanes}) {
    const uint64_t bits = warp.read(instruction.operands[1])[lane];
    const double value = type.to_double(bits);
    const bool is_subnormal = flushed(type, bits) != bits;
    // PTX counts the zeros as normal.
    const bool classes[] = {std::isfinite(value),
                            std::isinf(value),
                            !std::isnan(value),
                            std::isnan(value),
                            std::isfinite(value) && !is_subnormal,
                            is_subnormal};
    results |= Mask{classes[instruction.mode]} << lane;
  }
  warp.set(instruction.operands[0], lanes, results);
}

void decode_test(Decoder& decoder) {
  decoder.out.mode = decoder.require("finite infinite number notanumber normal subnormal");
  decoder.predicate_destination();
  decoder.source(*decoder.out.type);
  decoder.out.run = test_class;
}

constexpr std::string_view kBoth = "f32 f64", kEvery = "f32 f64 f16 f16x2 bf16 bf16x2";

constexpr Opcode kOpcodes[] = {
    {"add", kBoth, decode_basic<2, Single::add, Double::add>},
    {"sub", kBoth, decode_basic<2, Single::subtract, Double::subtract>},
    {"mul", kBoth, decode_basic<2, Single::multiply, Double::multiply>},
    {"fma", kBoth, decode_fused},
    {"mad", kBoth, decode_fused},
    {"div", kBoth, decode_division},
    {"rcp", kBoth, decode_rounded_or_approximate<1, Single::reciprocal, Double::reciprocal>},
    {"sqrt", kBoth, decode_rounded_or_approximate<1, Single::root, Double::root>},
    {"rsqrt", "f32", decode_function<Single::reciprocal_root>},
    {"rsqrt", "f64", decode_function<Double::reciprocal_root>},
    {"sin", "f32", decode_function<sine>},
    {"cos", "f32", decode_function<cosine>},
    {"lg2", "f32", decode_function<logarithm>},
    {"ex2", "f32", decode_function<exponential>},
    {"tanh", "f32", decode_function<hyperbolic_tangent>},
    {"min", kBoth, decode_extreme},
    {"max", kBoth, decode_extreme},
    {"abs", kEvery, decode_sign},
    {"neg", kEvery, decode_sign},
    {"copysign", kBoth, plain<2, general<copy_sign>>},
    {"testp", kBoth, decode_test},
};

}  // namespace

constinit const Opcodes kFloatOpcodes = kOpcodes;

}  // namespace sim::ptx
