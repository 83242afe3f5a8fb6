#include "cpu/compat/cpython.h"

#include <exception>
#include <thread>

namespace tc {
namespace {

bool finalizing() {
#if PY_VERSION_HEX >= 0x030D0000
  return Py_IsFinalizing();
#else
  return _Py_IsFinalizing();
#endif
}

bool ends_daemon_threads() {
  // One binary serves every patch release, so the version has to be read at run time.
  const Ref running = import_attr("sys", "hexversion");
  return PyLong_AsLong(running.get()) < 0x030D0800;
}

// torch releases the GIL while it frees a tensor. If CPython ends a daemon thread as it takes the
// GIL back, the unwinding hits a destructor, and std::terminate aborts the process. The handler
// puts that thread to sleep instead, and passes every other case on.
PyObject* install_terminate_handler(PyObject*, PyObject*) {
  static const std::thread::id exiting = std::this_thread::get_id();
  static const std::terminate_handler previous = std::get_terminate();
  std::set_terminate([] {
    if (finalizing() && std::this_thread::get_id() != exiting && !std::current_exception())
      park_thread();
    previous();
  });
  Py_RETURN_NONE;
}

}  // namespace

Ref optional_attr(PyObject* object, PyObject* name) {
  PyObject* value = nullptr;
  checked(park_on_shutdown([&] {
#if PY_VERSION_HEX >= 0x030D0000
    return PyObject_GetOptionalAttr(object, name, &value);
#else
    return _PyObject_LookupAttr(object, name, &value);
#endif
  }));
  return Ref::steal(value);
}

bool subclass_adds_nothing(PyObject* object, PyTypeObject* base) {
  if (!PyObject_TypeCheck(object, base) || Py_TYPE(object)->tp_finalize != base->tp_finalize)
    return false;
  // A subclass without a __dict__ has slots or C fields, whose contents are unknown.
  const Ref attributes = optional_attr(object, TC_NAME("__dict__"));
  return attributes && !checked(PyObject_IsTrue(attributes.get()));
}

bool holds_gil() {
  PyThreadState* thread = PyGILState_GetThisThreadState();
#if PY_VERSION_HEX >= 0x030D0000
  return thread && PyThreadState_GetUnchecked() == thread;
#else
  return thread && _PyThreadState_UncheckedGet() == thread;
#endif
}

void spare_daemon_threads() {
  static PyMethodDef definition{"install_terminate_handler", install_terminate_handler, METH_NOARGS,
                                nullptr};
  if (ends_daemon_threads()) call_at_exit(definition);
}

}  // namespace tc
