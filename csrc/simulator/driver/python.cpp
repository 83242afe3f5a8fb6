#include "simulator/driver/python.h"

#include <Python.h>

#pragma weak Py_AtExit
#pragma weak Py_IsInitialized
#pragma weak PyEval_RestoreThread
#pragma weak PyEval_SaveThread
#pragma weak PyGILState_Check
#pragma weak PyGILState_GetThisThreadState
#pragma weak PyInterpreterState_Main
#pragma weak PyInterpreterState_ThreadHead
#pragma weak PyThreadState_Next

namespace sim::python {
namespace {

bool is_running() {
  return Py_IsInitialized && Py_IsInitialized();
}

}  // namespace

bool knows_this_thread() {
  return is_running() && PyGILState_GetThisThreadState();
}

bool is_shutting_down() {
  return Py_IsInitialized && !Py_IsInitialized();
}

// A native thread gets its thread state just before it waits for the GIL, and loses it afterwards.
bool keeps_gil_from(pthread_t other) {
  if (!knows_this_thread() || !PyGILState_Check()) return false;
  PyThreadState* thread = PyInterpreterState_ThreadHead(PyInterpreterState_Main());
  while (thread && thread->thread_id != other) thread = PyThreadState_Next(thread);
  return thread != nullptr;
}

void without_gil(const std::function<void()>& action) {
  PyThreadState* thread = PyEval_SaveThread();
  action();
  PyEval_RestoreThread(thread);
}

void at_exit(void (*function)()) {
  if (is_running()) Py_AtExit(function);
}

}  // namespace sim::python
