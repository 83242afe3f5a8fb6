// The errors that this library raises itself, as opposed to those of the user's code.
#pragma once

#include "cpu/core/python.h"

#include <sstream>
#include <string>

namespace tc {

// A conversion that we decline. explain() reports it; every other function raises it.
struct Refusal {
  PyObject* type;  // a built-in exception class
  std::string message;
  // How many characters at the message's end advise a `dtype` argument, which not every caller has.
  size_t dtype_advice = 0;
};

// A protocol named an element type that torch lacks. Another protocol may name it better.
struct UnknownDtype : Refusal {};

// The array has masked elements. No other protocol is tried, since it would only hide the mask.
struct InvalidElements : Refusal {};

template <class... Parts>
[[gnu::cold, gnu::noinline]] std::string text(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(PyObject* type, const Parts&... parts) {
  throw Refusal{type, text(parts...)};
}

inline Refusal advising_dtype(PyObject* type, const std::string& found, const std::string& advice) {
  return {type, found + "; " + advice, advice.size()};
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse_dtype(const Parts&... parts) {
  throw UnknownDtype{{PyExc_TypeError, text(parts...)}};
}

}  // namespace tc
