#include "cpu/core/dims.h"

namespace tc {

Ref tuple_of(IntArrayRef values) {
  Ref tuple = checked(PyTuple_New(static_cast<Py_ssize_t>(values.size())));
  for (size_t i = 0; i < values.size(); ++i) {
    PyTuple_SET_ITEM(tuple.get(), i, checked(PyLong_FromLongLong(values[i])).release());
  }
  return tuple;
}

std::optional<Dims> sizes_of(PyObject* sequence) {
  if (!PySequence_Check(sequence)) return std::nullopt;
  const Ref items = checked(PySequence_Tuple(sequence));
  Dims sizes;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items.get()); ++i) {
    PyObject* item = PyTuple_GET_ITEM(items.get(), i);
    int overflow = 0;
    sizes.push_back(PyIndex_Check(item) ? PyLong_AsLongLongAndOverflow(item, &overflow) : -1);
    if (PyErr_Occurred()) throw PythonError{};
    if (sizes.back() < 0) return std::nullopt;
  }
  return sizes;
}

}  // namespace tc
