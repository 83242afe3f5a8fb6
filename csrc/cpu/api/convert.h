// The one path from an object to a tensor, and the same path as a dry run.
#pragma once

#include "cpu/read/source.h"

namespace tc {

// For a source that has been read. `dim` is where the first axis of Python data goes.
Ref convert(Source& source, const Request& request, int64_t dim = 0);

inline Ref convert(PyObject* object, const Request& request) {
  Source source(object);
  read(source, request);
  return convert(source, request);
}

// A tensorconv_ext.Plan.
Ref explain(PyObject* object, Request request);

}  // namespace tc
