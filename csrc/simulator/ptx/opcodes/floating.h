// What the floating-point opcodes share.
#pragma once

#include <cfenv>

#include "simulator/ptx/opcodes/lanewise.h"

namespace sim::ptx {

// Sets the host's rounding while it lives.
class RoundingScope {
 public:
  explicit RoundingScope(Rounding rounding) : is_set_(rounding != Rounding::Nearest) {
    constexpr int kModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD, FE_TONEAREST};
    if (is_set_) std::fesetround(kModes[int(rounding)]);
  }
  ~RoundingScope() {
    if (is_set_) std::fesetround(FE_TONEAREST);
  }

 private:
  bool is_set_;
};

// The bits of one element, with a subnormal number replaced by a zero of its sign.
inline uint64_t flushed(const Type& type, uint64_t bits) {
  const int mantissa_bits =
      type.format ? type.format->mantissa_bits + type.format->padding_bits : 52;
  const bool is_subnormal = (bits & low_bits(type.bits - 1)) >> mantissa_bits == 0;
  return is_subnormal ? bits & ~low_bits(type.bits - 1) : bits;
}

// For the modifier .sat, which also makes a zero of NaN.
template <class T>
T clamp_to_unit(T value) {
  return value > 0 ? std::min<T>(value, 1) : 0;
}

// The modifiers of min and max, as bits of the mode.
enum ExtremeMode : uint32_t { kLargest = 1, kKeepsNaN = 2, kXorsSigns = 4 };

inline uint32_t take_extreme_mode(Decoder& decoder) {
  uint32_t mode = decoder.opcode() == "max" ? uint32_t{kLargest} : 0;
  if (decoder.take("NaN")) mode |= kKeepsNaN;
  if (decoder.take("xorsign")) {
    decoder.require("abs");
    mode |= kXorsSigns;
  }
  return mode;
}

// A NaN loses against a number, and -0 is less than +0.
template <class T>
T extreme(uint32_t mode, T a, T b) {
  const bool signs_differ = !__builtin_signbit(a) != !__builtin_signbit(b);
  if (mode & kXorsSigns) {
    a = __builtin_fabs(a);
    b = __builtin_fabs(b);
  }
  if (mode & kKeepsNaN && (a != a || b != b)) return a + b;
  const bool is_less = a < b || (a == b && __builtin_signbit(a));
  const T result = a != a ? b : b != b ? a : is_less == bool(mode & kLargest) ? b : a;
  return mode & kXorsSigns && signs_differ ? -result : result;
}

}  // namespace sim::ptx
