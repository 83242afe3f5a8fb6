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
};

// Each returns null where the table has no such row.
const DType* find_dtype(ScalarType scalar);
const DType* find_dtype(std::string_view name);
const DType* find_dtype_by_kind(char kind, int64_t size);
const DType* find_dtype(DLDataType dlpack);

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
