// Gathers strided or byte-swapped elements into a packed run in native byte order.
#pragma once

#include <cstdint>

namespace tc {

// The source as a row of pixels, each a few elements. A plain row has pixels of one channel.
struct PixelLayout {
  int64_t item_size;
  int64_t swap_unit;  // 1 if the bytes are not swapped
  int64_t pitch;      // from one pixel to the next, in bytes
  int64_t channels = 1;
  int64_t channel_stride = 0;
};

class Packer {
 public:
  explicit Packer(const PixelLayout& layout);

  // Whether the source is packed already.
  bool trivial() const { return trivial_; }

  void operator()(const char* src, char* dst, int64_t pixels) const;

 private:
  // One byte shuffle covers reversed axes, channel swaps, single channels of interleaved data and
  // byte swaps alike. It returns the number of pixels that it has done.
  void prepare_shuffle();
  int64_t shuffle(const char* src, char* dst, int64_t pixels) const;

  PixelLayout layout_;
  bool trivial_;
  int64_t per_shuffle_ = 0;  // the pixels that one 16-byte window holds
  int64_t window_ = 0;       // where that window starts, from the first of them
  int64_t reserve_ = 0;      // the pixels that must be left, so that it stays inside the row
  uint8_t mask_[16] = {};
};

// Spreads a packed run over memory with a stride.
void scatter(const char* src, char* dst, int64_t count, int64_t item_size, int64_t stride);

}  // namespace tc
