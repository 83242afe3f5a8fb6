// Binary floating-point formats that are narrower than double, which holds all their values.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>

namespace sim::ptx {

// In the order of the modifiers rn, rz, rm, rp and rna.
enum class Rounding : uint8_t { Nearest, Zero, Down, Up, NearestAway };

struct Format {
  int exponent_bits, mantissa_bits;
  bool has_infinity = true;
  int padding_bits = 0;  // below the mantissa

  constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  constexpr uint64_t sign() const { return uint64_t{1} << (exponent_bits + mantissa_bits); }
  constexpr uint64_t largest() const {
    return has_infinity ? sign() - (uint64_t{1} << mantissa_bits) - 1 : sign() - 2;
  }
  double smallest_normal() const { return power_of_two(1 - bias()); }

  double decode(uint64_t bits) const {
    bits >>= padding_bits;
    const uint64_t magnitude = bits & (sign() - 1);
    double value;
    if (magnitude > largest()) {
      const bool is_infinite = has_infinity && magnitude == largest() + 1;
      value = is_infinite ? Limits::infinity() : Limits::quiet_NaN();
    } else if (magnitude >> mantissa_bits) {
      const uint64_t rebias = uint64_t(1023 - bias()) << 52;
      value = std::bit_cast<double>((magnitude << (52 - mantissa_bits)) + rebias);
    } else {
      value = int64_t(magnitude) * power_of_two(1 - bias() - mantissa_bits);
    }
    return __builtin_copysign(value, bits & sign() ? -1.0 : 1.0);
  }

  // With `finite`, what is too large becomes the largest number instead of an infinity.
  uint64_t encode(double value, Rounding rounding = Rounding::Nearest, bool finite = false) const {
    if (value != value) return (sign() - 1) << padding_bits;
    const uint64_t bits = std::bit_cast<uint64_t>(value);
    const bool negative = bits >> 63;
    const int field = bits >> 52 & 0x7ff, exponent = field - 1023 + bias();
    const uint64_t significand = (bits << 12 >> 12) | uint64_t(field != 0) << 52;
    const int shift = std::min(52 - mantissa_bits + std::max(1 - exponent, 0), 63);
    const uint64_t half = uint64_t{1} << (shift - 1);

    uint64_t increment = 0;
    if (rounding == Rounding::Nearest) increment = half - 1 + (significand >> shift & 1);
    if (rounding == Rounding::NearestAway) increment = half;
    if (rounding == (negative ? Rounding::Down : Rounding::Up)) increment = 2 * half - 1;

    // A carry out of the mantissa raises the exponent, as it should.
    uint64_t magnitude = (uint64_t(std::max(exponent - 1, 0)) << mantissa_bits) +
                         ((significand + increment) >> shift);
    if (magnitude > largest()) magnitude = largest() + (!finite && (increment || field == 0x7ff));
    return (magnitude | (negative ? sign() : 0)) << padding_bits;
  }

 private:
  using Limits = std::numeric_limits<double>;
  static double power_of_two(int exponent) {
    return std::bit_cast<double>(uint64_t(1023 + exponent) << 52);
  }
};

inline constexpr Format kSingle{8, 23}, kTensorFloat{8, 10, true, 13};
inline constexpr Format kHalf{5, 10}, kBrainFloat{8, 7};
inline constexpr Format kE4M3{4, 3, false}, kE5M2{5, 2};

}  // namespace sim::ptx
