// Unpacks encoded values. Nothing here needs the GIL, allocates or throws.
#pragma once

#include "cpu/read/parts.h"

namespace tc {

// Writes the values of an encoded block as one packed run of its dtype. `dst` is aligned.
void decode(const Block& block, char* dst);

// The same for `count` of its values from `first` on. They must make up whole rows.
void decode(const Block& block, int64_t first, int64_t count, char* dst);

}  // namespace tc
