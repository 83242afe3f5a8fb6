// Host memory that torch has exported, on its way back.
#pragma once

#include "cpu/read/source.h"

namespace tc {

// An owner for the source's view, if its object is an export or an ndarray of to_numpy(). Else
// null. Keeping that object would chain each tensor of a loop such as `t = as_tensor(to_numpy(t))`
// to all the earlier ones. This owner keeps only the first export of the loop.
Owner first_export_as_owner(const Source& source);

}  // namespace tc
