#include "cpu/api/arguments.h"

#include "cpu/compat/numpy.h"

namespace tc {
namespace {

size_t find_parameter(const detail::Parameters& parameters, PyObject* name) {
  for (size_t i = 0; i < parameters.count; ++i) {
    if (parameters.names[i] == name) return i;
  }
  for (size_t i = 0; i < parameters.count; ++i) {
    if (PyUnicode_Compare(parameters.names[i], name) == 0) return i;
  }
  refuse(PyExc_TypeError, parameters.function, "() got an unexpected keyword argument ",
         brief_repr(name));
}

}  // namespace

void detail::bind(const Parameters& parameters, Call call, PyObject** values) {
  if (static_cast<size_t>(call.positional) > parameters.positional) {
    refuse(PyExc_TypeError, parameters.function, "() takes at most ", parameters.positional,
           " positional argument(s), but got ", call.positional);
  }
  std::copy_n(call.arguments, call.positional, values);
  for (Py_ssize_t i = 0; call.keywords && i < PyTuple_GET_SIZE(call.keywords); ++i) {
    PyObject* name = PyTuple_GET_ITEM(call.keywords, i);
    PyObject*& value = values[find_parameter(parameters, name)];
    if (value) refuse(PyExc_TypeError, parameters.function, "() got ", brief_repr(name), " twice");
    value = call.arguments[call.positional + i];
  }
  for (size_t i = 0; i < parameters.count; ++i) {
    if (i >= parameters.required) {
      if (values[i] == Py_None) values[i] = nullptr;
    } else if (!values[i]) {
      refuse(PyExc_TypeError, parameters.function, "() is missing its argument ",
             brief_repr(parameters.names[i]));
    }
  }
}

std::optional<ScalarType> parse_dtype(PyObject* value) {
  if (!value) return std::nullopt;
  if (const auto dtype = unwrap_dtype(value)) return dtype;
  const auto* type = reinterpret_cast<PyTypeObject*>(value);
  if (type == &PyFloat_Type) return ScalarType::Double;
  if (type == &PyLong_Type) return ScalarType::Long;
  if (type == &PyBool_Type) return ScalarType::Bool;
  if (type == &PyComplex_Type) return ScalarType::ComplexDouble;
  refuse(PyExc_TypeError, "dtype is ", brief_repr(value), ", but it must be a torch.dtype");
}

std::optional<c10::Device> parse_device(PyObject* value) {
  if (!value) return std::nullopt;
  if (const auto device = unwrap_device(value)) return device;
  if (PyUnicode_Check(value)) return c10::Device(utf8(value));
  if (!PyIndex_Check(value) || PyBool_Check(value)) {
    refuse(PyExc_TypeError, "device is ", brief_repr(value),
           ", but it must be a torch.device, a string or an index");
  }
  return unwrap_device(call(import_attr("torch", "device").get(), {value}).get());
}

std::optional<bool> parse_flag(PyObject* value, const char* name) {
  if (!value) return std::nullopt;
  if (!PyLong_Check(value) && !PyArray_IsScalar(value, Bool)) {
    refuse(PyExc_TypeError, name, " is ", brief_repr(value), ", but it must be True or False");
  }
  return checked(PyObject_IsTrue(value)) != 0;
}

std::optional<int64_t> parse_integer(PyObject* value, const char* name) {
  if (!value) return std::nullopt;
  if (!PyIndex_Check(value)) {
    refuse(PyExc_TypeError, name, " is ", brief_repr(value), ", but it must be an integer");
  }
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
  if (PyErr_Occurred()) throw PythonError{};
  if (overflow) refuse(PyExc_ValueError, name, " is ", brief_repr(value), ", which is too large");
  return number;
}

}  // namespace tc
