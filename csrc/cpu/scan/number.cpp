#include "cpu/scan/number.h"

#include "cpu/compat/cpython.h"
#include "cpu/compat/numpy.h"
#include "cpu/copy/cast_value.h"

#include <c10/core/DefaultDtype.h>
#include <c10/core/ScalarTypeToTypeMeta.h>

#include <cstring>

namespace tc {
namespace {

Number from_int(PyObject* integer) {
  int overflow = 0;
  const int64_t small = PyLong_AsLongLongAndOverflow(integer, &overflow);
  if (!overflow) {
    const ScalarType natural = PyBool_Check(integer) ? ScalarType::Bool : ScalarType::Long;
    return {natural, Number::Signed, small, static_cast<double>(small)};
  }
  const uint64_t large = PyLong_AsUnsignedLongLong(integer);
  if (!PyErr_Occurred()) {
    return {ScalarType::Long, Number::Unsigned, static_cast<int64_t>(large),
            static_cast<double>(large)};
  }
  PyErr_Clear();
  double value = PyLong_AsDouble(integer);
  if (PyErr_Occurred()) {
    PyErr_Clear();
    value = std::numeric_limits<double>::infinity();
  }
  return {ScalarType::Long, Number::Huge, 0, value};
}

Number from_float(PyObject* real) {
  const double value = park_on_shutdown([&] { return PyFloat_AsDouble(real); });
  if (value == -1 && PyErr_Occurred()) throw PythonError{};
  return {c10::get_default_dtype_as_scalartype(), Number::Real, 0, value};
}

Number from_numpy_scalar(PyObject* scalar) {
  const Ref descr = checked(reinterpret_cast<PyObject*>(PyArray_DescrFromScalar(scalar)));
  Number number{from_numpy_dtype(reinterpret_cast<PyArray_Descr*>(descr.get()), scalar),
                Number::Real, 0, 0.0};
  visit_dtype(number.natural, [&]<class T>(Tag<T>) {
    T value{};
    if (find_dtype(number.natural)->kind) {
      PyArray_ScalarAsCtype(scalar, &value);
    } else {
      // For a dtype that is not NumPy's own, that call would give an address.
      const Ref array = checked(PyArray_FromScalar(scalar, nullptr));
      std::memcpy(static_cast<void*>(&value), PyArray_DATA(as_ndarray(array.get())), sizeof(T));
    }
    number.value = cast_value<c10::complex<double>>(value);
    if constexpr (std::is_integral_v<T>) {
      number.kind = std::is_signed_v<T> ? Number::Signed : Number::Unsigned;
      number.integer = static_cast<int64_t>(value);
    } else if constexpr (c10::is_complex<T>::value) {
      number.kind = Number::Complex;
    }
  });
  return number;
}

template <class T>
bool store_as(const Number& number, T& out) {
  const double real = number.value.real();
  if (number.kind == Number::Complex && !c10::is_complex<T>::value && !std::is_same_v<T, bool>) {
    return false;
  }
  if constexpr (kIsInteger<T>) {
    const auto store = [&](auto value) {
      if (!integer_fits<T>(value)) return false;
      out = static_cast<T>(value);
      return true;
    };
    if (number.kind == Number::Signed) return store(number.integer);
    if (number.kind == Number::Unsigned) return store(static_cast<uint64_t>(number.integer));
    return number.kind == Number::Real && store(real);
  } else {
    out = cast_value<T>(number.value);
    return number.kind >= Number::Real || integer_fits<T>(real);
  }
}

}  // namespace

Number read_number(PyObject* object, std::optional<ScalarType> target) {
  if (PyLong_Check(object)) return from_int(object);
  const bool wants_integer = target && c10::isIntegralType(*target, false);
  // The state of the last type that only its __float__ could read, such as Fraction.
  static unsigned int only_float = 0;
  const unsigned int version = type_version(Py_TYPE(object));
  if (version != 0 && version == only_float && !wants_integer) return from_float(object);
  if (!PyFloat_CheckExact(object) && PyArray_IsScalar(object, Generic)) {
    // torch has no long double, but a requested dtype says what to round it to.
    const bool rounds =
        target && (PyArray_IsScalar(object, LongDouble) || PyArray_IsScalar(object, CLongDouble));
    if (!rounds) return from_numpy_scalar(object);
  }
  const PyNumberMethods* methods = Py_TYPE(object)->tp_as_number;
  const bool complex = PyComplex_Check(object) || PyArray_IsScalar(object, CLongDouble);
  if (!complex && !PyFloat_Check(object) && methods) {
    // A Decimal or a Fraction would lose digits on the way through a float.
    const bool truncates = methods->nb_int && wants_integer;
    if (methods->nb_index || truncates) {
      const auto convert = methods->nb_index ? PyNumber_Index : PyNumber_Long;
      return from_int(checked(park_on_shutdown([&] { return convert(object); })).get());
    }
  }
  if (!complex && methods && methods->nb_float) {
    if (!PyArray_IsScalar(object, Generic)) only_float = version;
    return from_float(object);
  }
  const Py_complex value = park_on_shutdown([&] { return PyComplex_AsCComplex(object); });
  if (PyErr_Occurred()) throw PythonError{};
  return {c10::typeMetaToScalarType(c10::get_default_complex_dtype()),
          Number::Complex,
          0,
          {value.real, value.imag}};
}

bool store_number(const Number& number, ScalarType dtype, char* dst) {
  bool fits = false;
  visit_dtype(dtype, [&]<class T>(Tag<T>) { fits = store_as(number, *reinterpret_cast<T*>(dst)); });
  return fits;
}

}  // namespace tc
