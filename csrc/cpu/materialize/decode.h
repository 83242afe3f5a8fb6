// Unpacks encoded values.
#pragma once

#include "cpu/read/parts.h"

#include <c10/util/FunctionRef.h>

namespace tc {

// Writes `count` values of an encoded block, from `first` on, as one packed run of its dtype. They
// must make up whole rows, and `dst` must be aligned. It needs no GIL, and does not throw.
void decode(const Block& block, int64_t first, int64_t count, char* dst);

// Shows `visit` the rows [first, end) of a block that has values, and the number of the first row
// of each view. An encoded block is decoded a slice at a time. `visit` returns whether to go on.
void for_each_slice(const Block& block, int64_t first, int64_t end,
                    c10::function_ref<bool(const ForeignView&, int64_t)> visit);

}  // namespace tc
