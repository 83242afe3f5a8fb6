// What we use of CPython beyond its public API, and what differs between its releases.
#pragma once

#include "cpu/core/python.h"

#include <cstdint>

namespace tc {

// Null if the attribute is missing. Any error but AttributeError is thrown.
Ref optional_attr(PyObject* object, PyObject* name);

// Whether the type or a base defines the attribute as anything but None. No descriptor runs.
inline bool type_defines(PyTypeObject* type, PyObject* name) {
  PyObject* value = _PyType_Lookup(type, name);
  return value && value != Py_None;
}

// CPython gives each state of each type a number that it never reuses. A type has 0 until an
// attribute is first looked up on it.
inline unsigned int type_version(const PyTypeObject* type) {
  return type->tp_version_tag;
}

// Whether the `known` references that the caller can account for are all that the object has.
inline bool has_no_other_references(PyObject* object, Py_ssize_t known = 1) {
  return Py_REFCNT(object) <= known;
}

// Whether the object is of a subclass of `base`, and has no finalizer or attribute of its own.
bool subclass_adds_nothing(PyObject* object, PyTypeObject* base);

// Whether the object is a `base` whose death only drops its reference to the memory's owner. Only
// then may that owner be held in the object's place. Otherwise a finalizer, or the callback of a
// weak reference, could hand the memory on while a tensor still uses it.
inline bool dies_quietly(PyObject* object, PyTypeObject* base) {
  if (Py_TYPE(object) != base && !subclass_adds_nothing(object, base)) return false;
  const Py_ssize_t weak_list = Py_TYPE(object)->tp_weaklistoffset;
  return !weak_list || !*reinterpret_cast<PyObject**>(reinterpret_cast<char*>(object) + weak_list);
}

// For an exact int. False if it has more than two digits, and so needs the public API.
inline bool read_short_int(PyObject* object, int64_t& value) {
  const auto* integer = reinterpret_cast<PyLongObject*>(object);
#if PY_VERSION_HEX >= 0x030C0000
  if (PyUnstable_Long_IsCompact(integer))
    return value = PyUnstable_Long_CompactValue(integer), true;
  const uintptr_t tag = integer->long_value.lv_tag;
  if (tag >> _PyLong_NON_SIZE_BITS != 2) return false;
  const digit* digits = integer->long_value.ob_digit;
  const int64_t sign = 1 - static_cast<int64_t>(tag & _PyLong_SIGN_MASK);
#else
  const Py_ssize_t size = Py_SIZE(object);
  const digit* digits = integer->ob_digit;
  // Zero has no digit, and Python 3.10 allocates none for it.
  if (-1 <= size && size <= 1) return value = size == 0 ? 0 : size * int64_t{digits[0]}, true;
  if (size != 2 && size != -2) return false;
  const int64_t sign = size / 2;
#endif
  value = sign * (int64_t{digits[1]} << PyLong_SHIFT | digits[0]);
  return true;
}

// Before 3.13.8, CPython ends a daemon thread that wants the GIL at shutdown by unwinding its
// stack. On those releases, this keeps the unwinding from aborting the process. It takes effect at
// exit.
void spare_daemon_threads();

}  // namespace tc
