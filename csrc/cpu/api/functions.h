// The functions and types of the compiled module. Each table ends in an empty entry.
#pragma once

#include "cpu/core/python.h"

namespace tc {

PyMethodDef* constructor_functions();
PyMethodDef* error_functions();
PyMethodDef* protocol_functions();
PyMethodDef* sparse_functions();
PyMethodDef* export_functions();
PyMethodDef* stream_functions();
PyMethodDef* loading_functions();
PyMethodDef* tensor_like_functions();
PyMethodDef* batch_functions();
PyMethodDef* table_functions();
PyMethodDef* kernel_functions();
PyMethodDef* write_functions();
PyMethodDef* tvm_functions();

// Borrowed references.
PyTypeObject* export_type();
PyTypeObject* taken_type();

}  // namespace tc
