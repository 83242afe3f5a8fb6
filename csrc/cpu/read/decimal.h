// Decimals and wide integers: two's complement numbers of up to 256 bits, times a power of ten.
#pragma once

#include "cpu/core/dtype.h"

namespace tc {

struct DecimalFormat {
  int32_t bytes = 16;  // 4, 8, 16 or 32
  int32_t scale = 0;   // the digits after the point; negative for zeros before it
  bool is_signed = true;
};

// The nearest double, as float() gives it for a decimal.Decimal.
double decimal_as_double(const char* value, DecimalFormat format);

// For the scale 0.
bool is_exact_as_double(const char* value, DecimalFormat format);

// Drops the fraction. False if the rest does not fit the integer dtype; else `bits` has it.
bool decimal_as_integer(const char* value, DecimalFormat format, ScalarType dtype, uint64_t& bits);

}  // namespace tc
