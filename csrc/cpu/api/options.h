// The options of the constructors. Each is declared here, and a signature only lists it.
#pragma once

#include "cpu/api/arguments.h"

namespace tc::option {

template <auto Field>
void set_flag(Request& request, PyObject* value, const char* name) {
  request.*Field = *parse_flag(value, name);
}

inline void set_dtype(Request& request, PyObject* value, const char*) {
  request.dtype = parse_dtype(value);
}

inline void set_device(Request& request, PyObject* value, const char*) {
  request.device = parse_device(value);
}

inline void set_copy(Request& request, PyObject* value, const char* name) {
  request.copy = *parse_flag(value, name) ? Copy::Always : Copy::Never;
}

inline void set_stride(Request& request, PyObject* value, const char* name) {
  request.stride = sizes_of(value);
  if (request.stride) return;
  refuse(PyExc_ValueError, name, " is ", brief_repr(value),
         ", but it must be a sequence of non-negative integers");
}

inline void set_dim(Request& request, PyObject* value, const char* name) {
  request.stack_dim = parse_integer(value, name);
}

inline constexpr Parameter dtype{"dtype", set_dtype};
inline constexpr Parameter device{"device", set_device};
inline constexpr Parameter copy{"copy", set_copy};
inline constexpr Parameter stride{"stride", set_stride};
inline constexpr Parameter dim{"dim", set_dim};
inline constexpr Parameter strict{"strict", set_flag<&Request::strict>};
inline constexpr Parameter sync{"sync", set_flag<&Request::sync>};
inline constexpr Parameter protect_readonly{"protect_readonly",
                                            set_flag<&Request::protect_readonly>};
inline constexpr Parameter requires_grad{"requires_grad", set_flag<&Request::requires_grad>};
inline constexpr Parameter pin_memory{"pin_memory", set_flag<&Request::pin_memory>};
inline constexpr Parameter shared_memory{"shared_memory", set_flag<&Request::shared_memory>};

}  // namespace tc::option
