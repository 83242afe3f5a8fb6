// The cast of one value, with torch's results. Host and device code share it.
#pragma once

#include "cpu/core/dtype_table.h"

#include <c10/util/TypeCast.h>

#include <type_traits>

namespace tc {

// The type that arithmetic on a T goes through: narrow floats have none of their own.
template <class T>
using Wide =
    std::conditional_t<std::is_arithmetic_v<T> || std::is_same_v<T, c10::complex<double>>, T,
                       std::conditional_t<c10::is_complex<T>::value, c10::complex<float>, float>>;

template <class To, class From>
C10_HOST_DEVICE inline To cast_value(From value) {
  const auto wide = static_cast<Wide<From>>(value);
  return static_cast<To>(c10::convert<Wide<To>>(wide));
}

}  // namespace tc
