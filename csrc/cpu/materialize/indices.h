// What index_tensor() checks before its cast, which would turn NaN into an index.
#pragma once

#include "cpu/read/source.h"

namespace tc {

// Whether some values of the dtype have no int64.
inline bool may_be_no_index(ScalarType dtype) {
  return !c10::isIntegralType(dtype, true) || dtype == ScalarType::UInt64;
}

// Raises if a value of the array has none. For a device array the host waits. Values that cannot
// be read, as under a transform or a graph capture, pass.
void check_indices(Source& array, const Request& request);

}  // namespace tc
