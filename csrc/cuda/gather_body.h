// What one thread of the gather kernel does. It compiles for the host too, where tests run it.
#pragma once

#include "cpu/copy/cast_value.h"

#include <cstdint>

namespace tc::cuda {

constexpr int kGatherDims = 8;
constexpr int kGatherUnroll = 4;

struct GatherArgs {
  const char* src;
  char* dst;
  int64_t count;  // of units: elements, or in a plain move up to 16 bytes of them
  int ndim;
  int64_t shape[kGatherDims];
  int64_t src_strides[kGatherDims];
  int64_t dst_strides[kGatherDims];
  int size;      // of a source unit
  bool aligned;  // every source unit is, to its size
  unsigned
      flip;  // byte i of a unit is read from byte i ^ flip: this swaps bytes and reverses lanes
  bool casts;
  ScalarType from;
  ScalarType to;
};

struct alignas(16) Unit {
  uint64_t low;
  uint64_t high;
};

C10_HOST_DEVICE inline Unit load_unit(const char* src, int size, bool aligned) {
  if (aligned) {
    switch (size) {
      case 1:
        return {*reinterpret_cast<const uint8_t*>(src), 0};
      case 2:
        return {*reinterpret_cast<const uint16_t*>(src), 0};
      case 4:
        return {*reinterpret_cast<const uint32_t*>(src), 0};
      case 8:
        return {*reinterpret_cast<const uint64_t*>(src), 0};
      default:
        return *reinterpret_cast<const Unit*>(src);
    }
  }
  Unit unit{0, 0};
  for (int i = 0; i < size; ++i) {
    const uint64_t byte = uint64_t{static_cast<uint8_t>(src[i])} << (8 * (i % 8));
    unit.low |= i < 8 ? byte : 0;
    unit.high |= i < 8 ? 0 : byte;
  }
  return unit;
}

C10_HOST_DEVICE inline void store_unit(char* dst, int size, Unit unit) {
  if (size == 1) *reinterpret_cast<uint8_t*>(dst) = static_cast<uint8_t>(unit.low);
  if (size == 2) *reinterpret_cast<uint16_t*>(dst) = static_cast<uint16_t>(unit.low);
  if (size == 4) *reinterpret_cast<uint32_t*>(dst) = static_cast<uint32_t>(unit.low);
  if (size == 8) *reinterpret_cast<uint64_t*>(dst) = unit.low;
  if (size == 16) *reinterpret_cast<Unit*>(dst) = unit;
}

C10_HOST_DEVICE inline uint64_t flip_word(uint64_t word, unsigned flip) {
  constexpr uint64_t kEvenBytes = 0x00FF00FF00FF00FF, kEvenPairs = 0x0000FFFF0000FFFF;
  if (flip & 1) word = (word & kEvenBytes) << 8 | (word >> 8 & kEvenBytes);
  if (flip & 2) word = (word & kEvenPairs) << 16 | (word >> 16 & kEvenPairs);
  if (flip & 4) word = word << 32 | word >> 32;
  return word;
}

C10_HOST_DEVICE inline Unit flip_unit(Unit unit, unsigned flip) {
  const uint64_t low = flip_word(unit.low, flip), high = flip_word(unit.high, flip);
  return flip & 8 ? Unit{high, low} : Unit{low, high};
}

template <class Value>
C10_HOST_DEVICE inline void store_as(ScalarType to, char* dst, Value value) {
  visit_dtype(to, [&](auto tag) {
    using To = typename decltype(tag)::type;
    *reinterpret_cast<To*>(dst) = cast_value<To>(value);
  });
}

// Three types hold every value exactly, which keeps the code linear in the number of dtypes.
C10_HOST_DEVICE inline void store_cast(const GatherArgs& args, char* dst, Unit unit) {
  enum { kSigned, kUnsigned, kFloating } kind = kFloating;
  int64_t integer = 0;
  c10::complex<double> floating;
  visit_dtype(args.from, [&](auto tag) {
    using From = typename decltype(tag)::type;
    if constexpr (std::is_same_v<From, bool>) {
      kind = kSigned;
      integer = unit.low != 0;
    } else if constexpr (std::is_integral_v<From>) {
      kind = std::is_signed_v<From> ? kSigned : kUnsigned;
      integer = static_cast<int64_t>(static_cast<From>(unit.low));
    } else {
      From value;
      memcpy(static_cast<void*>(&value), &unit, sizeof(From));
      floating = cast_value<c10::complex<double>>(value);
    }
  });
  if (kind == kSigned) store_as(args.to, dst, integer);
  if (kind == kUnsigned) store_as(args.to, dst, static_cast<uint64_t>(integer));
  if (kind == kFloating) store_as(args.to, dst, floating);
}

struct Offsets {
  int64_t src;
  int64_t dst;
};

C10_HOST_DEVICE inline Offsets locate_unit(const GatherArgs& args, int64_t index) {
  Offsets offsets{0, 0};
  for (int axis = args.ndim - 1; axis > 0; --axis) {
    // A device divides 32-bit numbers several times faster.
    const int64_t length = args.shape[axis];
    const int64_t outer =
        (index | length) >> 32 ? index / length : uint32_t(index) / uint32_t(length);
    const int64_t inner = index - outer * length;
    offsets.src += inner * args.src_strides[axis];
    offsets.dst += inner * args.dst_strides[axis];
    index = outer;
  }
  return {offsets.src + index * args.src_strides[0], offsets.dst + index * args.dst_strides[0]};
}

// Thread `first` of `threads` takes every `threads`-th unit.
template <bool Casts>
C10_HOST_DEVICE inline void gather_thread(const GatherArgs& args, int64_t first, int64_t threads) {
  // A plain move keeps several loads in flight, to fill the memory bus.
  constexpr int kBatch = Casts ? 1 : kGatherUnroll;
  for (int64_t start = first; start < args.count; start += kBatch * threads) {
    Unit units[kBatch] = {};
    int64_t targets[kBatch] = {};
    for (int i = 0; i < kBatch; ++i) {
      if (start + i * threads >= args.count) continue;
      const Offsets offsets = locate_unit(args, start + i * threads);
      units[i] = load_unit(args.src + offsets.src, args.size, args.aligned);
      targets[i] = offsets.dst;
    }
    for (int i = 0; i < kBatch; ++i) {
      if (start + i * threads >= args.count) continue;
      const Unit unit = flip_unit(units[i], args.flip);
      if constexpr (Casts) {
        store_cast(args, args.dst + targets[i], unit);
      } else {
        store_unit(args.dst + targets[i], args.size, unit);
      }
    }
  }
}

}  // namespace tc::cuda
