// Vectorcall entry points: their signatures, their arguments and their errors.
#pragma once

#include "cpu/compat/torch_python.h"
#include "cpu/core/error.h"
#include "cpu/core/owner.h"
#include "cpu/core/request.h"

#include <array>

namespace tc {

struct Call {
  PyObject* const* arguments;
  Py_ssize_t positional;
  PyObject* keywords;
};

// A parameter of an entry point. One that is an option says how its value enters a Request.
struct Parameter {
  using Setter = void (*)(Request& request, PyObject* value, const char* name);
  constexpr Parameter(const char* called, Setter setter = nullptr) : name(called), set(setter) {}

  const char* name;
  Setter set;
};

namespace detail {
struct Parameters {
  const char* function;
  size_t required, positional, count;
  PyObject* const* names;
};
void bind(const Parameters& parameters, Call call, PyObject** values);
}  // namespace detail

template <size_t N>
class Signature {
 public:
  // The first `required` parameters must be given, and the first `positional` may go unnamed.
  Signature(const char* function, size_t required, size_t positional,
            const std::array<Parameter, N>& parameters)
      : declared_(parameters), parameters_{function, required, positional, N, names_.data()} {
    auto interned = names_.begin();
    for (const Parameter& parameter : parameters)
      *interned++ = PyUnicode_InternFromString(parameter.name);
  }

  // Borrowed references. An optional parameter that is absent or None is null.
  std::array<PyObject*, N> parse(Call call) const {
    std::array<PyObject*, N> values{};
    if constexpr (N > 0) {
      if (is_bare(call)) {
        values[0] = call.arguments[0];
        return values;
      }
    }
    detail::bind(parameters_, call, values.data());
    return values;
  }

  // The same, and the options that were given go into `request`.
  std::array<PyObject*, N> parse(Call call, Request& request) const {
    const std::array<PyObject*, N> values = parse(call);
    for (size_t i = is_bare(call) ? N : 0; i < N; ++i) {
      if (values[i] && declared_[i].set) declared_[i].set(request, values[i], declared_[i].name);
    }
    return values;
  }

 private:
  bool is_bare(Call call) const {
    return call.positional == 1 && parameters_.required == 1 && !call.keywords;
  }

  std::array<Parameter, N> declared_;
  std::array<PyObject*, N> names_{};
  detail::Parameters parameters_;
};

// Each is empty for null.
std::optional<c10::ScalarType> parse_dtype(PyObject* value);
std::optional<c10::Device> parse_device(PyObject* value);
std::optional<bool> parse_flag(PyObject* value, const char* name);
std::optional<int64_t> parse_integer(PyObject* value, const char* name);

// Runs the body of an entry point, and turns what it throws into a Python error.
template <class Body>
PyObject* guarded(Body&& body) noexcept {
  try {
    run_queued_releases();
    return body().release();
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

template <Ref (*Body)(PyObject* self, Call call)>
PyMethodDef method(const char* name, const char* documentation) {
  const auto entry =
      +[](PyObject* self, PyObject* const* arguments, Py_ssize_t positional, PyObject* keywords) {
        return guarded([&] { return Body(self, {arguments, positional, keywords}); });
      };
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(entry)),
          METH_FASTCALL | METH_KEYWORDS, documentation};
}

}  // namespace tc
