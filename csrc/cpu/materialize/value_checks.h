// What index_tensor() and image_to_tensor() check before a cast, which would turn NaN into an index
// or wrap a pixel. For a device array the host waits. Values that cannot be read, as under a
// transform or a graph capture, pass.
#pragma once

#include "cpu/read/source.h"

namespace tc {

// Whether some values of the dtype have no int64.
inline bool may_be_no_index(ScalarType dtype) {
  return !c10::isIntegralType(dtype, true) || dtype == ScalarType::UInt64;
}

// Raises if a value of the array has no int64.
void check_indices(Source& array, const Request& request);

// Raises if a value is out of the requested dtype's range, or has a fraction that this would drop.
void check_pixels(Source& image, const Request& request);

}  // namespace tc
