#include "cpu/copy/transpose.h"

#include "cpu/copy/vector.h"

#include <algorithm>

namespace tc {
namespace {

// The last lane starts `upper` columns after the first.
template <int Size, bool FillsVector>
TC_VECTOR_INLINE void transpose_squares(const char* src, int64_t src_pitch, char* dst,
                                        int64_t dst_pitch, int64_t upper) {
  constexpr int kSide = kLane / Size;
  Vector rows[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i)
    rows[i] =
        FillsVector ? load(src + i * src_pitch) : load_lanes(src + i * src_pitch, upper * Size);
  transpose_lanes<Size>(rows);
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) store_lanes(dst + i * dst_pitch, upper * dst_pitch, rows[i]);
}

// The last squares on either axis overlap those before them. With too few columns to fill a vector,
// the vector's lanes overlap too.
template <int Size, bool FillsVector>
TC_VECTOR_CODE void transpose_block(const char* src, int64_t src_pitch, char* dst,
                                    int64_t dst_pitch, int64_t rows, int64_t columns,
                                    bool prefetch) {
  constexpr int64_t kSide = kLane / Size;
  const int64_t width = FillsVector ? kLanes * kSide : columns;
  // The rows are too short for the hardware's prefetcher, so the loop prefetches.
  constexpr int64_t kRowsAhead = 16;
  for (int64_t i = 0; i < rows; i += kSide) {
    const int64_t row = std::min(i, rows - kSide);
    const int64_t end = prefetch ? std::min(row + kRowsAhead + kSide, rows) : 0;
    for (int64_t ahead = row + kRowsAhead; ahead < end; ++ahead) {
      for (int64_t byte = 0; byte < columns * Size; byte += kCacheLine)
        __builtin_prefetch(src + ahead * src_pitch + byte, 0, 2);
    }
    for (int64_t j = 0; j < columns; j += width) {
      const int64_t column = std::min(j, columns - width);
      transpose_squares<Size, FillsVector>(src + row * src_pitch + column * Size, src_pitch,
                                           dst + column * dst_pitch + row * Size, dst_pitch,
                                           width - kSide);
    }
  }
}

template <bool FillsVector>
constexpr decltype(&transpose_block<1, true>) kBlocks[] = {
    transpose_block<1, FillsVector>, transpose_block<2, FillsVector>,
    transpose_block<4, FillsVector>, transpose_block<8, FillsVector>,
    transpose_block<16, FillsVector>};

}  // namespace

bool can_transpose(int64_t rows, int64_t columns, int64_t item_size) {
  // Two or three wide items are faster to pick out one column after the other.
  const int64_t fewest_bytes = item_size <= 4 ? kLane : kLanes * kLane;
  return use_vectors && rows * item_size >= kLane && columns * item_size >= fewest_bytes;
}

void transpose(const char* src, int64_t src_pitch, char* dst, int64_t dst_pitch, int64_t rows,
               int64_t columns, int64_t item_size, bool prefetch) {
  const bool fills = columns * item_size >= kLanes * kLane;
  const auto block = (fills ? kBlocks<true> : kBlocks<false>)[__builtin_ctzll(item_size)];
  block(src, src_pitch, dst, dst_pitch, rows, columns, prefetch);
}

}  // namespace tc
