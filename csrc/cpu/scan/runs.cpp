#include "cpu/scan/runs.h"

#include "cpu/compat/cpython.h"
#include "cpu/compat/numpy.h"
#include "cpu/copy/cast_value.h"
#include "cpu/scan/cursor.h"
#include "cpu/scan/number.h"

#include <cstring>

namespace tc {
namespace {

[[gnu::always_inline]] inline bool read_int(PyObject* item, int64_t& value) {
  if (C10_LIKELY(read_short_int(item, value))) return true;
  int overflow = 0;
  value = PyLong_AsLongLongAndOverflow(item, &overflow);
  return !overflow;
}

template <class T>
[[gnu::always_inline]] inline bool store_real(double value, T& out) {
  if (kIsInteger<T> && !integer_fits<T>(value)) return false;
  out = cast_value<T>(value);
  return true;
}

template <class T>
[[gnu::always_inline]] inline bool store_integer(int64_t value, T& out) {
  if (!integer_fits<T>(value)) return false;
  // torch takes an integer to a float through a double.
  out = std::is_integral_v<T> ? cast_value<T>(value) : cast_value<T>(double(value));
  return true;
}

// The speed of these short loops varies by a third with their place in a cache line. The alignment
// keeps a change in other code from moving them.
template <class T>
[[gnu::aligned(64)]] int64_t store_numbers(PyObject* const* items, int64_t count,
                                           const KnownTypes& known, char* dst) {
  T* out = reinterpret_cast<T*>(dst);
  const PyTypeObject *real = known.real, *integer = known.integer, *boolean = known.boolean;
  const PyTypeObject* numpy_scalar = known.numpy_scalar;
  for (int64_t i = 0; i < count; ++i) {
    PyObject* item = items[i];
    const PyTypeObject* type = Py_TYPE(item);
    if (std::is_same_v<T, bool> && C10_LIKELY(type == boolean)) {
      out[i] = cast_value<T>(item == Py_True);
    } else if (__builtin_expect(type == real, !std::is_integral_v<T>)) {
      if (!store_real(PyFloat_AS_DOUBLE(item), out[i])) return i;
    } else if (C10_LIKELY(type == integer)) {
      int64_t value = 0;
      if (!read_int(item, value) || !store_integer(value, out[i])) return i;
    } else if (type == boolean) {
      out[i] = cast_value<T>(item == Py_True);
    } else if (type == numpy_scalar) {
      std::memcpy(static_cast<void*>(out + i), scalar_bytes(item), sizeof(T));
    } else if (c10::is_complex<T>::value && type == known.complex) {
      const Py_complex& value = reinterpret_cast<PyComplexObject*>(item)->cval;
      out[i] = cast_value<T>(c10::complex<double>(value.real, value.imag));
    } else if (type == known.numpy_real) {
      if (!store_real(known.read_real(item), out[i])) return i;
    } else if (type == known.numpy_integer) {
      if (!store_integer(known.read_integer(item), out[i])) return i;
    } else {
      return i;
    }
  }
  return count;
}

template <class T, class Wider>
Wider read_scalar(PyObject* scalar) {
  return static_cast<Wider>(load_at<T>(scalar_bytes(scalar), 0));
}

}  // namespace

bool is_plain_numpy_number(PyObject* object) {
  const PyTypeObject* type = Py_TYPE(object);
  for (const PyTypeObject* plain :
       {&PyFloatArrType_Type, &PyDoubleArrType_Type, &PyLongArrType_Type, &PyIntArrType_Type,
        &PyBoolArrType_Type, &PyUByteArrType_Type, &PyByteArrType_Type, &PyShortArrType_Type,
        &PyUShortArrType_Type, &PyUIntArrType_Type, &PyULongArrType_Type, &PyLongLongArrType_Type,
        &PyULongLongArrType_Type, &PyHalfArrType_Type, &PyCFloatArrType_Type,
        &PyCDoubleArrType_Type}) {
    if (type == plain) return true;
  }
  return false;
}

void KnownTypes::note_number(PyObject* number, ScalarType natural, ScalarType dtype) {
  PyTypeObject* type = Py_TYPE(number);
  if (type == &PyFloat_Type) {
    real = type;
  } else if (type == &PyLong_Type) {
    integer = type;
  } else if (type == &PyBool_Type) {
    boolean = type;
  } else if (type == &PyComplex_Type) {
    complex = type;
  } else if (is_plain_numpy_number(number)) {
    if (natural == dtype) numpy_scalar = type;
    visit_dtype(natural == dtype ? ScalarType::Undefined : natural, [&]<class T>(Tag<T>) {
      if constexpr (std::is_floating_point_v<T> || std::is_same_v<T, c10::Half>) {
        numpy_real = type;
        read_real = read_scalar<T, double>;
      } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, uint64_t>) {
        numpy_integer = type;
        read_integer = read_scalar<T, int64_t>;
      }
    });
  }
}

NumberLoop number_loop(ScalarType dtype) {
  NumberLoop loop = nullptr;
  visit_dtype(dtype, [&]<class T>(Tag<T>) { loop = store_numbers<T>; });
  return loop;
}

[[gnu::aligned(64)]] int64_t store_rows(PyObject* const* items, int64_t count, IntArrayRef shape,
                                        NumberLoop numbers, const KnownTypes& known,
                                        int64_t item_bytes, char* dst) {
  const int64_t length = shape[0], inner_bytes = item_bytes / length;
  const IntArrayRef inner = shape.slice(1);
  for (int64_t i = 0; i < count; ++i, dst += item_bytes) {
    PyObject* row = items[i];
    if (!(is_list_or_tuple(row) ||
          Py_TYPE(row) == reinterpret_cast<PyTypeObject*>(known.row.get())) ||
        Py_SIZE(row) != length)
      return i;
    PyObject* const* values = PySequence_Fast_ITEMS(row);
    const int64_t done = inner.empty()
                             ? numbers(values, length, known, dst)
                             : store_rows(values, length, inner, numbers, known, inner_bytes, dst);
    if (done != length) return i;
  }
  return count;
}

}  // namespace tc
