// Look-ups in the dtype table.
#pragma once

#include "cpu/core/dtype_table.h"

#include <string>
#include <string_view>

namespace tc {

struct DType {
  ScalarType scalar;
  const char* name;
  char kind;
  DLDataTypeCode dlpack_code;
  uint8_t size;
  uint8_t lanes = 1;  // the values in one element

  DLDataType dlpack() const { return {dlpack_code, static_cast<uint8_t>(size * 8 / lanes), lanes}; }
};

// Each returns null where the table has no such row.
const DType* find_dtype(ScalarType scalar);
const DType* find_dtype(std::string_view name);
const DType* find_dtype_by_kind(char kind, int64_t size);

// These also know the packed dtype, which DLPack can hand over but nothing can cast.
const DType* find_dtype(DLDataType dlpack);
const DType* find_exported_dtype(ScalarType scalar);

constexpr bool is_packed(ScalarType scalar) {
  return scalar == ScalarType::Float4_e2m1fn_x2;
}

// As Python spells it: "torch.float32".
std::string dtype_name(ScalarType scalar);

inline int64_t item_size(ScalarType scalar) {
  return static_cast<int64_t>(c10::elementSize(scalar));
}

// The width of the pieces whose bytes a change of byte order reverses.
inline int64_t swap_unit(ScalarType scalar) {
  return item_size(scalar) / (c10::isComplexType(scalar) ? 2 : 1);
}

// Whether a byte-order mark of NumPy or the struct module names the order that this CPU lacks.
constexpr bool is_foreign_order(char mark) {
  return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? mark == '>' || mark == '!' : mark == '<';
}

// torch's promotion, extended to the wide unsigned types. Undefined if no dtype holds both.
ScalarType promote(ScalarType a, ScalarType b);

}  // namespace tc
