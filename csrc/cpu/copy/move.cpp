#include "cpu/copy/move.h"

#include "cpu/copy/cast.h"
#include "cpu/copy/vector.h"

#include <algorithm>
#include <cstring>

namespace tc {
namespace {

using Mover = void (*)(const char*, int64_t, char*, int64_t, int64_t, int64_t);

// For pieces of Size bytes, or if not Exact of up to twice as many: two moves that overlap.
template <int Size, bool Exact>
void move_sized(const char* src, int64_t src_stride, char* dst, int64_t dst_stride, int64_t count,
                int64_t size) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) {
    const char* from = src + i * src_stride;
    char* to = dst + i * dst_stride;
    std::memcpy(to, from, Size);
    if constexpr (!Exact) std::memcpy(to + size - Size, from + size - Size, Size);
  }
}

void move_long(const char* src, int64_t src_stride, char* dst, int64_t dst_stride, int64_t count,
               int64_t size) {
  for (int64_t i = 0; i < count; ++i) std::memcpy(dst + i * dst_stride, src + i * src_stride, size);
}

// Up to some kilobytes this beats memcpy, which is slow to start, and on AMD's CPUs most of all.
TC_VECTOR_CODE void move_vectors(const char* src, int64_t src_stride, char* dst, int64_t dst_stride,
                                 int64_t count, int64_t size) {
  constexpr int64_t kWidth = kLanes * kLane;
  for (int64_t i = 0; i < count; ++i, src += src_stride, dst += dst_stride) {
    const int64_t aligned = kWidth - reinterpret_cast<uintptr_t>(dst) % kWidth;
    store(dst, load(src));
#pragma GCC unroll 4
    for (int64_t byte = aligned; byte < size - kWidth; byte += kWidth)
      store(dst + byte, load(src + byte));
    store(dst + size - kWidth, load(src + size - kWidth));
  }
}

template <bool Exact>
constexpr Mover kMovers[] = {move_sized<1, Exact>, move_sized<2, Exact>,  move_sized<4, Exact>,
                             move_sized<8, Exact>, move_sized<16, Exact>, move_sized<32, Exact>,
                             move_sized<64, Exact>};

// The first and the last store of a row overlap the aligned ones between them.
template <int Size>
TC_VECTOR_CODE void fill_vectors(const char* values, char* dst, int64_t pitch, int64_t rows,
                                 int64_t bytes) {
  constexpr int64_t kWidth = kLanes * kLane;
  char order[kLane], lane[kLane] = {};
  for (int byte = 0; byte < kLane; ++byte) order[byte] = static_cast<char>(byte % Size);
  for (int64_t row = 0; row < rows; ++row, dst += pitch) {
    std::memcpy(lane, values + row * Size, Size);
    const Vector copies = pick(load_lanes(lane, 0), load_lanes(order, 0));
    const int64_t aligned = (kWidth - reinterpret_cast<uintptr_t>(dst) % kWidth) / Size * Size;
    store(dst, copies);
#pragma GCC unroll 4
    for (int64_t byte = aligned; byte < bytes - kWidth; byte += kWidth) store(dst + byte, copies);
    store(dst + bytes - kWidth, copies);
  }
}

}  // namespace

void move_pieces(const char* src, int64_t src_stride, char* dst, int64_t dst_stride, int64_t count,
                 int64_t size) {
  constexpr int64_t kLongestInVectors = 16 << 10;
  const int width = 63 - __builtin_clzll(size);
  const Mover move = size >= 128
                         ? (use_vectors && size <= kLongestInVectors ? move_vectors : move_long)
                     : size == 1 << width ? kMovers<true>[width]
                                          : kMovers<false>[width];
  move(src, src_stride, dst, dst_stride, count, size);
}

void fill_with_each(const char* values, int64_t size, char* dst, int64_t pitch, int64_t rows,
                    int64_t count) {
  constexpr decltype(&fill_vectors<2>) kFills[] = {fill_vectors<2>, fill_vectors<4>,
                                                   fill_vectors<8>, fill_vectors<16>};
  if (size > 1 && use_vectors && size * count >= kLanes * kLane)
    return kFills[__builtin_ctzll(size) - 1](values, dst, pitch, rows, size * count);
  for (int64_t row = 0; row < rows; ++row) {
    if (size == 1) {
      std::memset(dst + row * pitch, values[row], count);
    } else {
      move_pieces(values + row * size, 0, dst + row * pitch, size, count, size);
    }
  }
}

void repeat_first(char* data, int64_t size, int64_t count) {
  const int64_t bytes = size * count;
  if (size <= kLargestItem && (size & (size - 1)) == 0) {
    fill_with_each(data, size, data + size, 0, 1, count - 1);
  } else {
    // The piece that is copied doubles, until it would no longer stay in the cache.
    for (int64_t done = size, piece = size; done < bytes;) {
      std::memcpy(data + done, data, std::min(piece, bytes - done));
      done += piece;
      if (piece < (8 << 10)) piece = done;
    }
  }
}

}  // namespace tc
