// Moves of bytes that need no shuffle and no cast.
#pragma once

#include <cstdint>

namespace tc {

// `count` pieces of `size` bytes each. The strides lead from one piece to the next.
void move_pieces(const char* src, int64_t src_stride, char* dst, int64_t dst_stride, int64_t count,
                 int64_t size);

// Fills each of `rows` rows, `pitch` bytes apart, with `count` copies of its own one of `values`.
void fill_with_each(const char* values, int64_t size, char* dst, int64_t pitch, int64_t rows,
                    int64_t count);

// Repeats the first `size` bytes of `data` until there are `count` such pieces.
void repeat_first(char* data, int64_t size, int64_t count);

}  // namespace tc
