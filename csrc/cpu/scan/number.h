// One Python or NumPy number, and its checked store into an element.
#pragma once

#include "cpu/core/dtype.h"
#include "cpu/core/python.h"

#include <cmath>
#include <limits>
#include <optional>

namespace tc {

struct Number {
  enum Class : uint8_t { Signed, Unsigned, Huge, Real, Complex };

  ScalarType natural;  // the dtype that it asks for
  Class kind;
  int64_t integer = 0;  // of Signed, and the bits of Unsigned
  c10::complex<double> value;
};

// For an object that was read as Form::Number. `target` is the requested dtype, if any.
Number read_number(PyObject* object, std::optional<ScalarType> target);

// False if the value does not fit. A complex one fits only a complex dtype and bool.
bool store_number(const Number& number, ScalarType dtype, char* dst);

template <class T>
constexpr bool kIsInteger = std::is_integral_v<T> && !std::is_same_v<T, bool>;

// Whether an integer is within the range of T.
template <class T, class Value>
bool integer_fits(Value value) {
  if constexpr (std::is_same_v<T, bool>) {
    return true;
  } else if constexpr (c10::is_complex<T>::value) {
    return integer_fits<std::decay_t<decltype(std::declval<T>().real())>>(value);
  } else if constexpr (!std::is_integral_v<T>) {
    const auto real = static_cast<double>(value);
    // One float8 type has no sign, so its lowest value is positive.
    const double lowest = std::min(0.0, static_cast<double>(std::numeric_limits<T>::lowest()));
    return lowest <= real && real <= static_cast<double>(std::numeric_limits<T>::max());
  } else if constexpr (std::is_floating_point_v<Value>) {
    const double above = std::ldexp(1.0, std::numeric_limits<T>::digits);
    return std::trunc(value) >= static_cast<double>(std::numeric_limits<T>::min()) && value < above;
  } else {
    const auto narrow = static_cast<T>(value);
    return static_cast<Value>(narrow) == value && (narrow > 0) == (value > 0);
  }
}

}  // namespace tc
