// What the compiled module needs from the Python package, which hands it over as it is imported.
// The references are never dropped.
#pragma once

#include "cpu/core/python.h"

namespace tc {

struct Callbacks {
  PyObject* library_of = nullptr;          // type -> Library or None
  PyObject* functions_for = nullptr;       // type -> the registry's Functions or None
  PyObject* make_plan = nullptr;           // (action, protocol, reason) -> Plan
  PyObject* allocate_shared = nullptr;     // (shape, dtype) -> a tensor in shared memory
  PyObject* stream_libraries = nullptr;    // a dict from a module's name to () -> Library
  PyObject* tvm_routes = nullptr;          // () -> what to_tvm() and from_tvm() build on
  PyObject* convert_in_forward = nullptr;  // (function, object, **hints) -> what the function gives
  PyObject* owns_its_stream = nullptr;     // a stream object -> whether the stream ends with it
  PyObject* tensor_like = nullptr;         // the mixin
};

inline Callbacks callbacks;

}  // namespace tc
