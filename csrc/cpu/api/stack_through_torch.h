// The stacks that torch.stack has to make: those of tensor subclasses that see torch's functions.
#pragma once

#include "cpu/core/request.h"

namespace tc {

// Null for any other items.
Ref stack_through_torch(PyObject* items, const Request& request);

}  // namespace tc
