// PTX's data types and state spaces.
#pragma once

#include <cstdint>
#include <string_view>

#include "simulator/ptx/formats.h"

namespace sim::ptx {

enum class Space : uint8_t { Generic, Global, Shared, Local, Constant, Parameter, Register };

constexpr uint64_t low_bits(uint64_t count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

constexpr uint64_t align_up(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) & ~(alignment - 1);
}

struct Type {
  enum Kind : uint8_t { Bits, Unsigned, Signed, Float, Predicate };

  std::string_view name;
  Kind kind;
  uint32_t bits;                   // of one element
  uint32_t elements = 1;           // 2 for a packed type such as f16x2
  const Format* format = nullptr;  // of every Float but f64

  uint32_t bytes() const { return bits * elements / 8; }
  bool is_signed() const { return kind == Signed; }
  bool is_float() const { return kind == Float; }

  // The lowest element of a register, with its sign or with zeros above it.
  uint64_t extend(uint64_t value) const {
    if (bits >= 64) return value;
    return is_signed() ? int64_t(value << (64 - bits)) >> (64 - bits) : value & low_bits(bits);
  }
  uint64_t element(uint64_t value, uint32_t index) const { return extend(value >> index * bits); }
  __int128 to_integer(uint64_t value) const {
    return is_signed() ? __int128(int64_t(extend(value))) : __int128(extend(value));
  }
  uint64_t saturate(__int128 value) const {
    const __int128 largest = low_bits(bits - is_signed());
    return uint64_t(std::clamp<__int128>(value, is_signed() ? -largest - 1 : 0, largest));
  }
  double to_double(uint64_t value) const {
    return format ? format->decode(value) : std::bit_cast<double>(value);
  }
  uint64_t from_double(double value) const {
    return format ? format->encode(value) : std::bit_cast<uint64_t>(value);
  }
};

// By its name without the dot. Null if there is none.
const Type* find_type(std::string_view name);

}  // namespace sim::ptx
