#include "cpu/pad/fill_value.h"

#include "cpu/compat/cpython.h"
#include "cpu/copy/cast_value.h"
#include "cpu/core/error.h"
#include "cpu/scan/number.h"

#include <cstring>

namespace tc {
namespace {

Number read_value(PyObject* value) {
  Source source(value);
  read(source, {});
  if (source.form == Form::Number) return read_number(source.object(), std::nullopt);
  if ((source.form == Form::Tensor || source.form == Form::View) && array_shape(source).empty()) {
    if (const Ref item = optional_attr(source.object(), TC_NAME("item"))) {
      return read_number(call(item.get()).get(), std::nullopt);
    }
  }
  refuse(PyExc_TypeError, "the pad value is ", brief_repr(value), ", but it must be a number");
}

c10::complex<double> stored_value(const PadLayout& layout) {
  c10::complex<double> value;
  visit_dtype(layout.dtype, [&](auto tag) {
    typename decltype(tag)::type element;
    std::memcpy(static_cast<void*>(&element), layout.value_bytes, sizeof(element));
    value = cast_value<c10::complex<double>>(element);
  });
  return value;
}

// Whether rounding is all that happened to it: nothing became infinite or NaN, or stopped being so.
bool only_rounded(double given, double stored) {
  return std::fpclassify(given) == std::fpclassify(stored) ||
         (std::isfinite(given) && std::isfinite(stored));
}

}  // namespace

void set_pad_value(PadLayout& layout, PyObject* value) {
  const Number number = read_value(value);
  const double real = number.value.real();
  const bool integral = c10::isIntegralType(layout.dtype, true);
  if (store_number(number, layout.dtype, layout.value_bytes)) {
    const c10::complex<double> stored = stored_value(layout);
    if (integral ? stored == number.value
                 : only_rounded(real, stored.real()) &&
                       only_rounded(number.value.imag(), stored.imag())) {
      if (c10::isComplexType(layout.dtype)) {
        layout.value = stored;
      } else if (integral && number.kind == Number::Signed) {
        layout.value = number.integer;
      } else if (integral && number.kind == Number::Unsigned) {
        layout.value = static_cast<uint64_t>(number.integer);
      } else {
        layout.value = stored.real();
      }
      return;
    }
  }
  const bool loses_imaginary = number.kind == Number::Complex && !c10::isComplexType(layout.dtype);
  PyObject* type = loses_imaginary                        ? PyExc_TypeError
                   : integral && real != std::trunc(real) ? PyExc_ValueError
                                                          : PyExc_OverflowError;
  refuse(type, "the pad value is ", brief_repr(value), ", which ", dtype_name(layout.dtype),
         " cannot hold; pass another value, or give the rows a wider dtype");
}

}  // namespace tc
