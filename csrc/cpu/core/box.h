// A Python object that only owns a C++ value. Python code cannot make one or look inside.
#pragma once

#include "cpu/core/python.h"

#include <new>

namespace tc {

template <class T>
class Box {
 public:
  // `name` must outlive the type, which is never freed.
  static PyTypeObject* make_type(const char* name) {
    PyType_Slot slots[] = {{Py_tp_dealloc, reinterpret_cast<void*>(deallocate)}, {}};
    PyType_Spec spec{name, sizeof(Box), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                     slots};
    return reinterpret_cast<PyTypeObject*>(checked(PyType_FromSpec(&spec)).release());
  }

  // With a default-constructed value. `type` comes from make_type().
  static Ref make(PyTypeObject* type) {
    Ref self = checked(PyObject_New(PyObject, type));
    new (&value(self.get())) T;
    return self;
  }

  static T& value(void* self) { return static_cast<Box*>(self)->value_; }

 private:
  static void deallocate(PyObject* self) {
    PyTypeObject* type = Py_TYPE(self);
    value(self).~T();
    PyObject_Free(self);
    Py_DECREF(type);
  }

  PyObject header_;
  T value_;
};

}  // namespace tc
