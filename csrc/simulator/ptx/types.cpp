#include "simulator/ptx/types.h"

namespace sim::ptx {
namespace {

constexpr Type kTypes[] = {
    {"b32", Type::Bits, 32},
    {"b64", Type::Bits, 64},
    {"b16", Type::Bits, 16},
    {"b8", Type::Bits, 8},
    {"b128", Type::Bits, 128},
    {"u32", Type::Unsigned, 32},
    {"u64", Type::Unsigned, 64},
    {"u16", Type::Unsigned, 16},
    {"u8", Type::Unsigned, 8},
    {"u4", Type::Unsigned, 4},
    {"u16x2", Type::Unsigned, 16, 2},
    {"s32", Type::Signed, 32},
    {"s64", Type::Signed, 64},
    {"s16", Type::Signed, 16},
    {"s8", Type::Signed, 8},
    {"s4", Type::Signed, 4},
    {"s16x2", Type::Signed, 16, 2},
    {"pred", Type::Predicate, 8},
    {"f32", Type::Float, 32, 1, &kSingle},
    {"f64", Type::Float, 64},
    {"tf32", Type::Float, 32, 1, &kTensorFloat},
    {"f16", Type::Float, 16, 1, &kHalf},
    {"f16x2", Type::Float, 16, 2, &kHalf},
    {"bf16", Type::Float, 16, 1, &kBrainFloat},
    {"bf16x2", Type::Float, 16, 2, &kBrainFloat},
    {"e4m3", Type::Float, 8, 1, &kE4M3},
    {"e4m3x2", Type::Float, 8, 2, &kE4M3},
    {"e5m2", Type::Float, 8, 1, &kE5M2},
    {"e5m2x2", Type::Float, 8, 2, &kE5M2},
};

}  // namespace

const Type* find_type(std::string_view name) {
  for (const Type& type : kTypes) {
    if (type.name == name) return &type;
  }
  return nullptr;
}

}  // namespace sim::ptx
