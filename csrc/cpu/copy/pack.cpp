#include "cpu/copy/pack.h"

#include "cpu/copy/move.h"
#include "cpu/copy/vector.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace tc {
namespace {

template <class Word, class Swap>
void swap_words(char* data, int64_t bytes, Swap swap) {
  for (char* end = data + bytes; data < end; data += sizeof(Word)) {
    Word word;
    std::memcpy(&word, data, sizeof(Word));
    word = swap(word);
    std::memcpy(data, &word, sizeof(Word));
  }
}

// `count` is a multiple of kLanes.
template <int Windows, bool FullLanes>
TC_VECTOR_CODE void shuffle_steps(const char* src, int64_t src_step, char* dst, int64_t dst_step,
                                  int64_t count, const char (*orders)[kLane]) {
  Vector order[Windows];
  for (int window = 0; window < Windows; ++window) order[window] = load_lanes(orders[window], 0);
#pragma GCC unroll 2
  for (int64_t i = 0; i < count; i += kLanes) {
    const char* from = src + i * src_step;
    Vector lanes = pick(load_lanes(from, src_step), order[0]);
    for (int window = 1; window < Windows; ++window)
      lanes = either(lanes, pick(load_lanes(from + window * kLane, src_step), order[window]));
    if constexpr (FullLanes) {
      store(dst + i * kLane, lanes);
    } else {
      store_lanes(dst + i * dst_step, dst_step, lanes);
    }
  }
}

template <bool FullLanes>
constexpr decltype(&shuffle_steps<1, true>) kShuffles[] = {
    shuffle_steps<1, FullLanes>, shuffle_steps<2, FullLanes>, shuffle_steps<3, FullLanes>,
    shuffle_steps<4, FullLanes>};

}  // namespace

void swap_in_place(char* data, int64_t bytes, int64_t unit) {
  if (unit == 2) swap_words<uint16_t>(data, bytes, [](uint16_t w) { return __builtin_bswap16(w); });
  if (unit == 4) swap_words<uint32_t>(data, bytes, [](uint32_t w) { return __builtin_bswap32(w); });
  if (unit == 8) swap_words<uint64_t>(data, bytes, [](uint64_t w) { return __builtin_bswap64(w); });
}

Packer::Packer(const PixelLayout& layout, int64_t longest)
    : layout_(layout),
      trivial_(layout.pitch == layout.channels * layout.item_size && layout.swap_unit == 1 &&
               (layout.channels == 1 || layout.channel_stride == layout.item_size)) {
  const bool long_enough = longest * layout.channels * layout.item_size > kLanes * kLane;
  if (!trivial_ && use_vectors && long_enough) prepare_shuffle();
}

void Packer::prepare_shuffle() {
  constexpr int64_t kReach = kMostWindows * kLane;
  const auto [size, unit, pitch, channels, channel_stride] = layout_;
  const auto near = [](int64_t stride) { return -kReach <= stride && stride <= kReach; };
  const int64_t packed = channels * size;
  if (pitch == 0 || !near(pitch) || !near(channel_stride) || packed > kLane) return;
  const int64_t spread = (channels - 1) * channel_stride, distance = std::abs(pitch);
  const int64_t low = std::min<int64_t>(spread, 0), span = std::abs(spread) + size;
  if (span > kReach) return;
  const int64_t pixels = std::min((kReach - span) / distance + 1, kLane / packed);
  const int64_t windows = ((pixels - 1) * distance + span + kLane - 1) / kLane;
  if (pixels * channels <= windows && unit == 1) return;  // plain moves are no slower
  windows_ = static_cast<int>(windows);
  per_step_ = pixels;
  start_ = pitch > 0 ? low : low + span - windows * kLane;
  reserve_ = std::max((windows * kLane - span + distance - 1) / distance + 1,
                      (kLane + packed - 1) / packed);
  std::memset(orders_, kNoByte, sizeof(orders_));
  int out = 0;
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t byte = 0; byte < size; ++byte) {
        const int64_t from =
            pixel * pitch + channel * channel_stride + (byte ^ (unit - 1)) - start_;
        orders_[from / kLane][out++] = static_cast<char>(from % kLane);
      }
    }
  }
}

int64_t Packer::shuffle(const char* src, char* dst, int64_t pixels) const {
  if (windows_ == 0 || pixels < reserve_) return 0;
  const int64_t steps = ((pixels - reserve_) / per_step_ + 1) / kLanes * kLanes;
  const int64_t dst_step = per_step_ * layout_.channels * layout_.item_size;
  const auto loop = (dst_step == kLane ? kShuffles<true> : kShuffles<false>)[windows_ - 1];
  if (steps > 0) loop(src + start_, per_step_ * layout_.pitch, dst, dst_step, steps, orders_);
  return steps * per_step_;
}

void Packer::operator()(const char* src, char* dst, int64_t pixels) const {
  const int64_t size = layout_.item_size, packed = layout_.channels * size;
  if (trivial_) {
    std::memcpy(dst, src, pixels * packed);
    return;
  }
  const int64_t done = shuffle(src, dst, pixels), rest = pixels - done;
  if (rest == 0) return;
  src += done * layout_.pitch;
  dst += done * packed;
  if (layout_.channels == 1 || layout_.channel_stride == size) {
    move_pieces(src, layout_.pitch, dst, packed, rest, packed);
  } else {
    // A few pixels at a time, so that each channel finds them in the cache.
    constexpr int64_t kFew = 256;
    for (int64_t first = 0; first < rest; first += kFew) {
      for (int64_t channel = 0; channel < layout_.channels; ++channel) {
        move_pieces(src + first * layout_.pitch + channel * layout_.channel_stride, layout_.pitch,
                    dst + first * packed + channel * size, packed, std::min(kFew, rest - first),
                    size);
      }
    }
  }
  swap_in_place(dst, rest * packed, layout_.swap_unit);
}

}  // namespace tc
