// The functions of the compiled module. Each table ends in an empty entry.
#pragma once

#include "cpu/core/python.h"

namespace tc {

PyMethodDef* constructor_functions();
PyMethodDef* protocol_functions();
PyMethodDef* export_functions();
PyMethodDef* stream_functions();
PyMethodDef* loading_functions();
PyMethodDef* tvm_functions();

}  // namespace tc
