// Stage 2: what an object holds, as a tensor, a view of foreign memory or Python data.
#pragma once

#include "cpu/core/request.h"
#include "cpu/core/view.h"

namespace tc {

enum class Form : uint8_t { Tensor, View, Number, Sequence, Iterator, Unsupported };

inline constexpr char kNoProtocol[] = "none";

struct Source {
  explicit Source(PyObject* given) : origin(Ref::borrow(given)) {}

  Ref origin;  // what the caller passed, for messages
  Form form = Form::Unsupported;
  const char* protocol = kNoProtocol;
  Ref stand_in;      // the tensor or the Python data that `origin` gave, if it is neither itself
  ForeignView view;  // of Form::View

  PyObject* object() const { return stand_in ? stand_in.get() : origin.get(); }
  bool python_data() const { return form != Form::Tensor && form != Form::View; }
};

// Fills `source` through the best protocol that its object offers.
void read(Source& source, const Request& request);

}  // namespace tc
