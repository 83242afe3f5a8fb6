// The one path from an object to a tensor: read, plan, materialize. explain() stops after the plan.
#pragma once

#include "cpu/plan/plan.h"

namespace tc {

Ref carry_out(Source& source, const Plan& plan, const Request& request);

// For a source that has been read.
inline Ref convert(Source& source, const Request& request) {
  return carry_out(source, make_plan(source, request), request);
}

inline Ref convert(PyObject* object, const Request& request) {
  Source source(object);
  read(source, request);
  return convert(source, request);
}

// For the functions that leave data on its device, whatever torch's default one is.
inline Request in_place_request() {
  Request request;
  request.follow_default_device = false;
  return request;
}

// The stacks that torch.stack has to make: those of tensor subclasses that see torch's functions.
// Null for any other items.
Ref stack_through_torch(PyObject* items, const Request& request);

// A tensorconv_ext.Plan.
Ref explain(PyObject* object, const Request& request);

}  // namespace tc
