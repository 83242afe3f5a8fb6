// Transposes a block of elements in vector registers.
#pragma once

#include <cstdint>

namespace tc {

// Whether transpose() takes such a block.
bool can_transpose(int64_t rows, int64_t columns, int64_t item_size);

// Element j of source row i becomes element i of result row j. Each row is packed, and the pitches
// lead from one row to the next. `prefetch` is for a source that is not in the cache.
void transpose(const char* src, int64_t src_pitch, char* dst, int64_t dst_pitch, int64_t rows,
               int64_t columns, int64_t item_size, bool prefetch);

}  // namespace tc
