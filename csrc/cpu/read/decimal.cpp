#include "cpu/read/decimal.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <limits>

namespace tc {
namespace {

static_assert(!is_foreign_order('<'), "the limbs are read from the least significant one on");

// The largest power of ten that a limb holds, and that a double holds exactly.
constexpr int kLimbDigits = 19, kExactDigits = 22;

template <class T, int Last>
constexpr std::array<T, Last + 1> powers_of_ten() {
  std::array<T, Last + 1> powers{1};
  for (int i = 1; i <= Last; ++i) powers[i] = powers[i - 1] * 10;
  return powers;
}
constexpr auto kLimbPowers = powers_of_ten<uint64_t, kLimbDigits>();
constexpr auto kExactPowers = powers_of_ten<double, kExactDigits>();

// The stored integer, as its sign and its magnitude.
struct Unscaled {
  Unscaled(const char* value, DecimalFormat format)
      : negative(format.is_signed && (value[format.bytes - 1] & 0x80)) {
    limbs.fill(negative ? ~uint64_t{0} : 0);
    if (format.bytes == 16) {
      std::memcpy(limbs.data(), value, 16);  // the usual width, with no call
    } else {
      std::memcpy(limbs.data(), value, format.bytes);
    }
    if (!negative) return;
    bool carry = true;
    for (uint64_t& limb : limbs) carry = __builtin_add_overflow(~limb, uint64_t{carry}, &limb);
  }

  bool is_one_limb() const { return !(limbs[1] | limbs[2] | limbs[3]); }
  bool is_zero() const { return is_one_limb() && limbs[0] == 0; }

  // Returns the remainder.
  uint64_t divide(uint64_t divisor) {
    uint64_t rest = 0;
    for (size_t i = is_one_limb() ? 1 : limbs.size(); i-- > 0;) {
      const __uint128_t part = __uint128_t{rest} << 64 | limbs[i];
      limbs[i] = static_cast<uint64_t>(part / divisor);
      rest = static_cast<uint64_t>(part) - limbs[i] * divisor;
    }
    return rest;
  }

  bool negative;
  std::array<uint64_t, 4> limbs;
};

// Dividing as doubles would round twice, where strtod() rounds once. The text has no decimal point,
// so the locale does not matter.
double round_through_text(Unscaled number, int64_t exponent) {
  char text[6 * kLimbDigits];
  char* const middle = text + 5 * kLimbDigits;
  char* first = middle;
  do {
    uint64_t group = number.divide(kLimbPowers.back());
    for (int i = 0; i < kLimbDigits; ++i, group /= 10)
      *--first = static_cast<char>('0' + group % 10);
  } while (!number.is_zero());
  *middle = 'e';
  *std::to_chars(middle + 1, std::end(text) - 1, exponent).ptr = '\0';
  return std::strtod(first, nullptr);
}

}  // namespace

double decimal_as_double(const char* value, DecimalFormat format) {
  const Unscaled number(value, format);
  const int64_t scale = format.scale;
  const bool exact = number.is_one_limb() && number.limbs[0] <= uint64_t{1} << 53;
  const double magnitude = exact && scale >= 0 && scale <= kExactDigits
                               ? static_cast<double>(number.limbs[0]) / kExactPowers[scale]
                               : round_through_text(number, -scale);
  return number.negative ? -magnitude : magnitude;
}

bool is_exact_as_double(const char* value, DecimalFormat format) {
  const Unscaled number(value, format);
  int lowest = -1, highest = -1;  // the positions of the bits that are set
  for (int i = 0; i < std::ssize(number.limbs); ++i) {
    if (number.limbs[i] == 0) continue;
    if (lowest < 0) lowest = 64 * i + std::countr_zero(number.limbs[i]);
    highest = 64 * i + 63 - std::countl_zero(number.limbs[i]);
  }
  return highest - lowest < std::numeric_limits<double>::digits;
}

bool decimal_as_integer(const char* value, DecimalFormat format, ScalarType dtype, uint64_t& bits) {
  Unscaled number(value, format);
  for (int32_t left = format.scale; left > 0 && !number.is_zero(); left -= kLimbDigits)
    number.divide(kLimbPowers[std::min(left, kLimbDigits)]);
  if (!number.is_one_limb()) return false;
  uint64_t magnitude = number.limbs[0];
  for (int32_t left = format.scale; left < 0 && magnitude != 0; ++left) {
    if (__builtin_mul_overflow(magnitude, 10, &magnitude)) return false;
  }
  bits = number.negative ? -magnitude : magnitude;
  const bool has_sign = c10::isSignedType(dtype);
  const uint64_t highest = ~uint64_t{0} >> (64 - 8 * item_size(dtype) + has_sign);
  return magnitude <= (!number.negative ? highest : has_sign ? highest + 1 : 0);
}

}  // namespace tc
