// Every leaf of a tree through the one path, with the transfers of all leaves bundled.
#pragma once

#include "cpu/core/request.h"
#include "cpu/tree/flat_tree.h"

namespace tc {

// The request's dtype applies to floating leaves only. `has_no_numbers` is the package's function,
// which is asked about a leaf that has no numeric dtype. If it says yes, that leaf stays.
void leaves_to_tensors(FlatTree& tree, const Request& request, PyObject* has_no_numbers);

void leaves_to_numpy(FlatTree& tree, bool force);

}  // namespace tc
