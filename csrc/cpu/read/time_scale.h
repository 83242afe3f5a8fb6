// The change from one unit of time to another, for the columns of Arrow and of NumPy.
#pragma once

#include <bit>
#include <cstdint>
#include <numeric>

namespace tc {

class TimeScale {
 public:
  TimeScale() = default;

  // The lengths of the two units, in any common one. Both are positive.
  TimeScale(int64_t stored, int64_t wanted) : multiplier_(stored / std::gcd(stored, wanted)) {
    // With these, a product and a shift give the exact quotient of any number below 2^63, several
    // times faster than a division.
    const uint64_t divisor = wanted / std::gcd(stored, wanted);
    shift_ = std::bit_width(divisor - 1);
    reciprocal_ = ((Wide{1} << (63 + shift_)) + divisor - 1) / divisor;
  }

  bool may_overflow() const { return multiplier_ > 1; }

  bool overflows(int64_t count) const { return __builtin_mul_overflow(count, multiplier_, &count); }

  // The count in the wanted unit, rounded down. It means nothing if overflows(count).
  int64_t operator()(int64_t count) const {
    __builtin_mul_overflow(count, multiplier_, &count);
    return divide(count);
  }

  // The same without the product, for a scale that cannot overflow.
  int64_t divide(int64_t count) const {
    // To round a negative number down, divide its complement and take the quotient's complement.
    const uint64_t sign = count >> 63, twice = (count ^ sign) << 1;
    return (static_cast<uint64_t>(Wide{twice} * reciprocal_ >> 64) >> shift_) ^ sign;
  }

 private:
  using Wide = unsigned __int128;

  int64_t multiplier_ = 1;
  uint64_t reciprocal_ = uint64_t{1} << 63;
  int shift_ = 0;
};

}  // namespace tc
