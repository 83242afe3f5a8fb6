// Makes handlers of plain functions, which compute one lane's result from its sources.
#pragma once

#include <type_traits>
#include <utility>

#include "simulator/ptx/opcodes/table.h"
#include "simulator/ptx/run/warp.h"

namespace sim::ptx {

template <class T>
T from_register(uint64_t bits) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(uint32_t(bits));
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<double>(bits);
  } else {
    return T(bits);
  }
}

template <class T>
uint64_t to_register(T value) {
  if constexpr (std::is_same_v<T, float>) {
    // A GPU has one NaN of this type, which is positive. The host's is negative.
    return value == value ? std::bit_cast<uint32_t>(value) : 0x7fffffffu;
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<uint64_t>(value);
  } else {
    return uint64_t(value);
  }
}

template <auto F>
struct Lanewise;

template <class Result, class... Sources, Result (*F)(Sources...)>
struct Lanewise<F> {
  template <size_t... I>
  [[gnu::always_inline]] static void run(Warp& warp, const Instruction& instruction, Mask lanes,
                                         std::index_sequence<I...>) {
    const Operand* operands = instruction.operands.data();
    uint64_t* results = warp.write(operands[0]).data();
    const uint64_t* sources[] = {warp.read(operands[I + 1]).data()...};
    for_lanes(lanes, [&](size_t lane) {
      results[lane] = to_register(F(from_register<Sources>(sources[I][lane])...));
    });
  }
  using Indices = std::index_sequence_for<Sources...>;
};

// For common instructions. F's parameters give the types of the sources.
template <auto F>
void lanewise(Warp& warp, const Instruction& instruction, Mask lanes) {
  Lanewise<F>::run(warp, instruction, lanes, typename Lanewise<F>::Indices{});
}

// For all others, at the cost of one function for all types. F gets the instruction and the bits
// of up to four sources.
using Sources = std::array<uint64_t, 4>;

template <uint64_t (*F)(const Instruction&, const Sources&)>
void general(Warp& warp, const Instruction& instruction, Mask lanes) {
  const std::vector<Operand>& operands = instruction.operands;
  const auto source = [&](size_t i) { return &warp.read(operands[i < operands.size() ? i : 0]); };
  const Row &a = *source(1), &b = *source(2), &c = *source(3), &d = *source(4);
  Row& results = warp.write(operands[0]);
  for (uint32_t lane : Lanes{lanes}) {
    results[lane] = F(instruction, {a[lane], b[lane], c[lane], d[lane]});
  }
}

// Calls `choose` with a value of the C++ type that holds an integer type of 16 bits or more.
template <class Choose>
Handler for_integer_type(const Type& type, Choose choose) {
  if (type.bits == 16) return type.is_signed() ? choose(int16_t{}) : choose(uint16_t{});
  if (type.bits == 32) return type.is_signed() ? choose(int32_t{}) : choose(uint32_t{});
  return type.is_signed() ? choose(int64_t{}) : choose(uint64_t{});
}

// Decodes an opcode that has no modifier but its type.
template <int Count, Handler Run>
void plain(Decoder& decoder) {
  decoder.destination_and_sources(Count);
  decoder.out.run = Run;
}

inline void do_nothing(Warp&, const Instruction&, Mask) {}

}  // namespace sim::ptx
