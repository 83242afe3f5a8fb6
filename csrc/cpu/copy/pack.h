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
  // `longest` is the most pixels that one call will get.
  Packer(const PixelLayout& layout, int64_t longest);

  // Whether the source is packed already.
  bool trivial() const { return trivial_; }

  void operator()(const char* src, char* dst, int64_t pixels) const;

 private:
  // One byte shuffle covers reversed and stepped axes, channel swaps, single channels of
  // interleaved data and byte swaps alike. Each step fills a lane from a few windows of 16 bytes.
  static constexpr int kMostWindows = 4;
  void prepare_shuffle();
  // Returns the number of pixels that it has done.
  int64_t shuffle(const char* src, char* dst, int64_t pixels) const;

  PixelLayout layout_;
  bool trivial_;
  int windows_ = 0;       // none if there is no shuffle
  int64_t per_step_ = 0;  // pixels
  int64_t start_ = 0;     // of the first window, from the first of those pixels
  int64_t reserve_ = 0;   // the pixels that must be left, so that a step stays inside the row
  char orders_[kMostWindows][16];
};

// Reverses the bytes of each piece of `unit` bytes.
void swap_in_place(char* data, int64_t bytes, int64_t unit);

}  // namespace tc
