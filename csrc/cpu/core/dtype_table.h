// The element types that can be read, cast and exported. Host and device code share this table.
#pragma once

#include "cpu/core/dlpack_abi.h"

#include <c10/core/ScalarType.h>

// C++ type, ScalarType, name in torch and in NumPy or ml_dtypes, NumPy's kind letter (0 where only
// ml_dtypes has the type), DLPack type code.
#define TC_FOR_EACH_DTYPE(ROW)                                                         \
  ROW(bool, Bool, "bool", 'b', kDLBool)                                                \
  ROW(uint8_t, Byte, "uint8", 'u', kDLUInt)                                            \
  ROW(uint16_t, UInt16, "uint16", 'u', kDLUInt)                                        \
  ROW(uint32_t, UInt32, "uint32", 'u', kDLUInt)                                        \
  ROW(uint64_t, UInt64, "uint64", 'u', kDLUInt)                                        \
  ROW(int8_t, Char, "int8", 'i', kDLInt)                                               \
  ROW(int16_t, Short, "int16", 'i', kDLInt)                                            \
  ROW(int32_t, Int, "int32", 'i', kDLInt)                                              \
  ROW(int64_t, Long, "int64", 'i', kDLInt)                                             \
  ROW(c10::Half, Half, "float16", 'f', kDLFloat)                                       \
  ROW(float, Float, "float32", 'f', kDLFloat)                                          \
  ROW(double, Double, "float64", 'f', kDLFloat)                                        \
  ROW(c10::complex<float>, ComplexFloat, "complex64", 'c', kDLComplex)                 \
  ROW(c10::complex<double>, ComplexDouble, "complex128", 'c', kDLComplex)              \
  ROW(c10::complex<c10::Half>, ComplexHalf, "complex32", 0, kDLComplex)                \
  ROW(c10::BFloat16, BFloat16, "bfloat16", 0, kDLBfloat)                               \
  ROW(c10::Float8_e4m3fn, Float8_e4m3fn, "float8_e4m3fn", 0, kDLFloat8_e4m3fn)         \
  ROW(c10::Float8_e4m3fnuz, Float8_e4m3fnuz, "float8_e4m3fnuz", 0, kDLFloat8_e4m3fnuz) \
  ROW(c10::Float8_e5m2, Float8_e5m2, "float8_e5m2", 0, kDLFloat8_e5m2)                 \
  ROW(c10::Float8_e5m2fnuz, Float8_e5m2fnuz, "float8_e5m2fnuz", 0, kDLFloat8_e5m2fnuz) \
  ROW(c10::Float8_e8m0fnu, Float8_e8m0fnu, "float8_e8m0fnu", 0, kDLFloat8_e8m0fnu)

namespace tc {

using c10::ScalarType;

template <class T>
struct Tag {
  using type = T;
};

// Calls `visitor(Tag<T>{})` for the C++ type of `dtype`, and does nothing if it has no row.
template <class Visitor>
C10_HOST_DEVICE inline void visit_dtype(ScalarType dtype, Visitor&& visitor) {
  switch (dtype) {
#define TC_CASE(Cpp, Scalar, ...) \
  case ScalarType::Scalar:        \
    return visitor(Tag<Cpp>{});
    TC_FOR_EACH_DTYPE(TC_CASE)
#undef TC_CASE
    default:
      return;
  }
}

}  // namespace tc
