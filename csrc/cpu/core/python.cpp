#include "cpu/core/python.h"

#include <unistd.h>

#include <cstring>

namespace tc {
namespace {

std::string utf8_or(PyObject* new_text, const std::string& fallback) {
  const Ref text = Ref::steal(new_text);
  const char* bytes = text ? PyUnicode_AsUTF8(text.get()) : nullptr;
  if (bytes) return bytes;
  PyErr_Clear();
  return fallback;
}

}  // namespace

void park_thread() {
  for (;;) pause();
}

SavedError::SavedError() {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  type_ = Ref::steal(type);
  value_ = Ref::steal(value);
  traceback_ = Ref::steal(traceback);
}

void SavedError::restore() {
  PyErr_Restore(type_.release(), value_.release(), traceback_.release());
}

void SavedError::raise() {
  restore();
  throw PythonError{};
}

std::string SavedError::text() const {
  return utf8_or(PyObject_Str(value_.get()), type_name(value_.get()));
}

void swallow_only(PyObject* type) {
  if (!PyErr_ExceptionMatches(type)) throw PythonError{};
  PyErr_Clear();
}

void warn(PyObject* category, const char* message) {
  checked(unless_exiting([&] { return PyErr_WarnEx(category, message, 1); }));
}

void check_signals() {
  checked(unless_exiting(PyErr_CheckSignals));
}

Ref optional_attr(PyObject* object, PyObject* name) {
  PyObject* value = nullptr;
  checked(unless_exiting([&] {
#if PY_VERSION_HEX >= 0x030D0000
    return PyObject_GetOptionalAttr(object, name, &value);
#else
    return _PyObject_LookupAttr(object, name, &value);
#endif
  }));
  return Ref::steal(value);
}

Ref get_attr(PyObject* object, PyObject* name) {
  return checked(unless_exiting([&] { return PyObject_GetAttr(object, name); }));
}

Ref call(PyObject* callable, std::initializer_list<PyObject*> arguments, PyObject* keywords) {
  const size_t positional = arguments.size() - (keywords ? PyTuple_GET_SIZE(keywords) : 0);
  return checked(unless_exiting(
      [&] { return PyObject_Vectorcall(callable, arguments.begin(), positional, keywords); }));
}

Ref import_attr(const char* module, const char* name) {
  const Ref loaded = checked(unless_exiting([&] { return PyImport_ImportModule(module); }));
  return checked(PyObject_GetAttrString(loaded.get(), name));
}

const char* utf8(PyObject* string) {
  const char* bytes = PyUnicode_AsUTF8(string);
  if (!bytes) throw PythonError{};
  return bytes;
}

std::string type_name(PyObject* object) {
  const char* full = Py_TYPE(object)->tp_name;
  const char* dot = std::strrchr(full, '.');
  return dot ? dot + 1 : full;
}

std::string brief_repr(PyObject* object) {
  constexpr size_t kLongest = 60;
  // ASCII, so that cutting the text cannot split a character.
  std::string text = utf8_or(unless_exiting([&] { return PyObject_ASCII(object); }),
                             "<" + type_name(object) + ">");
  return text.size() > kLongest ? text.substr(0, kLongest) + "..." : text;
}

}  // namespace tc
