#include "cpu/pad/fill_value.h"

#include "cpu/compat/cpython.h"
#include "cpu/copy/cast_value.h"
#include "cpu/core/error.h"
#include "cpu/core/unaligned.h"
#include "cpu/read/source.h"
#include "cpu/scan/number.h"

namespace tc {
namespace {

// A Python or NumPy number, also from an array of no axes.
Ref plain_number(PyObject* value, const char* name) {
  Source source(value);
  read(source, {});
  if (source.form == Form::Number) return Ref::borrow(source.object());
  if ((source.form == Form::Tensor || source.form == Form::View) && array_shape(source).empty()) {
    if (const Ref item = optional_attr(source.object(), TC_NAME("item"))) return call(item.get());
  }
  refuse(PyExc_TypeError, name, " is ", brief_repr(value), ", but it must be a number");
}

// For an integer dtype, a Decimal or a Fraction must not be rounded to a double on its way.
Number read_exactly(PyObject* object, bool integral) {
  Number number = read_number(object, ScalarType::Double);
  const double real = number.value.real();
  if (integral && number.kind == Number::Real && std::isfinite(real) && real == std::trunc(real) &&
      Py_TYPE(object)->tp_as_number->nb_int) {
    const Ref whole = checked(PyNumber_Long(object));
    if (checked(PyObject_RichCompareBool(object, whole.get(), Py_EQ)))
      return read_number(whole.get(), std::nullopt);
    // It has a fraction that the double has lost.
    if (optional_attr(object, TC_NAME("as_integer_ratio"))) number.value = 0.5;
  }
  if (number.kind == Number::Complex && number.value.imag() == 0) number.kind = Number::Real;
  return number;
}

// Whether rounding is all that happened to it: nothing became infinite or NaN, or stopped being so.
bool only_rounded(double given, double stored) {
  return std::fpclassify(given) == std::fpclassify(stored) ||
         (std::isfinite(given) && std::isfinite(stored));
}

}  // namespace

c10::Scalar store_fill_value(PyObject* value, ScalarType dtype, char* element, const char* name) {
  const bool integral = c10::isIntegralType(dtype, true);
  const Number number = read_exactly(plain_number(value, name).get(), integral);
  const double real = number.value.real();
  if (store_number(number, dtype, element)) {
    c10::complex<double> stored;
    visit_dtype(dtype, [&]<class T>(Tag<T>) {
      stored = cast_value<c10::complex<double>>(load_at<T>(element, 0));
    });
    if (integral ? stored == number.value
                 : only_rounded(real, stored.real()) &&
                       only_rounded(number.value.imag(), stored.imag())) {
      if (c10::isComplexType(dtype)) return stored;
      if (integral && number.kind == Number::Signed) return number.integer;
      if (integral && number.kind == Number::Unsigned) return static_cast<uint64_t>(number.integer);
      return stored.real();
    }
  }
  const bool loses_imaginary = number.kind == Number::Complex && !c10::isComplexType(dtype);
  PyObject* type = loses_imaginary                        ? PyExc_TypeError
                   : integral && real != std::trunc(real) ? PyExc_ValueError
                                                          : PyExc_OverflowError;
  refuse(type, name, " is ", brief_repr(value), ", which ", dtype_name(dtype), " cannot hold",
         Remedy::Other, "pass another value, or give the rows a wider dtype");
}

}  // namespace tc
