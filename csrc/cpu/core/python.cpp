#include "cpu/core/python.h"

#include <unistd.h>

#include <cstring>
#include <optional>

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

void run_deleter(void (*deleter)(void*), void* context) noexcept {
  // The deleter may call into Python, which must not see an exception that is on its way up.
  std::optional<SavedError> pending;
  if (PyErr_Occurred()) pending.emplace();
  try {
    park_on_shutdown([&] { deleter(context); });
  } catch (const std::exception& error) {
    PyErr_Format(PyExc_RuntimeError, "the deleter of a converted array threw: %s", error.what());
  } catch (...) {
    PyErr_SetString(PyExc_RuntimeError, "the deleter of a converted array threw");
  }
  if (PyErr_Occurred()) park_on_shutdown([] { PyErr_WriteUnraisable(nullptr); });
  if (pending) pending->restore();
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
  checked(park_on_shutdown([&] { return PyErr_WarnEx(category, message, 1); }));
}

void check_signals() {
  checked(park_on_shutdown(PyErr_CheckSignals));
}

Ref get_attr(PyObject* object, PyObject* name) {
  return checked(park_on_shutdown([&] { return PyObject_GetAttr(object, name); }));
}

Ref call(PyObject* callable, std::initializer_list<PyObject*> arguments, PyObject* keywords) {
  const size_t positional = arguments.size() - (keywords ? PyTuple_GET_SIZE(keywords) : 0);
  return checked(park_on_shutdown(
      [&] { return PyObject_Vectorcall(callable, arguments.begin(), positional, keywords); }));
}

Ref import_attr(const char* module, const char* name) {
  const Ref loaded = checked(park_on_shutdown([&] { return PyImport_ImportModule(module); }));
  return checked(PyObject_GetAttrString(loaded.get(), name));
}

Ref iterate(PyObject* iterable) {
  return checked(park_on_shutdown([&] { return PyObject_GetIter(iterable); }));
}

Ref next_item(PyObject* iterator) {
  Ref item = Ref::steal(park_on_shutdown([&] { return PyIter_Next(iterator); }));
  if (!item && PyErr_Occurred()) throw PythonError{};
  return item;
}

Ref as_callable(void (*hook)()) {
  static const PyCFunction run = [](PyObject* address, PyObject*) {
    reinterpret_cast<void (*)()>(PyLong_AsVoidPtr(address))();
    Py_RETURN_NONE;
  };
  static PyMethodDef definition{"tensorconv_ext_hook", run, METH_NOARGS, nullptr};
  const Ref address = checked(PyLong_FromVoidPtr(reinterpret_cast<void*>(hook)));
  return checked(PyCFunction_New(&definition, address.get()));
}

void call_at_exit(void (*hook)()) {
  call(import_attr("atexit", "register").get(), {as_callable(hook).get()});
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
  std::string text = utf8_or(park_on_shutdown([&] { return PyObject_ASCII(object); }),
                             "<" + type_name(object) + ">");
  return text.size() > kLongest ? text.substr(0, kLongest) + "..." : text;
}

}  // namespace tc
