#include "cpu/copy/pack.h"

#include "cpu/copy/vector.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace tc {
namespace {

constexpr int64_t kWindow = 16;

template <int Size>
void move_sized(const char* src, int64_t src_stride, char* dst, int64_t dst_stride, int64_t count) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) std::memcpy(dst + i * dst_stride, src + i * src_stride, Size);
}

void move_items(const char* src, int64_t src_stride, char* dst, int64_t dst_stride, int64_t count,
                int64_t size) {
  const auto move = size == 1   ? move_sized<1>
                    : size == 2 ? move_sized<2>
                    : size == 4 ? move_sized<4>
                    : size == 8 ? move_sized<8>
                                : move_sized<16>;
  move(src, src_stride, dst, dst_stride, count);
}

template <class Word, class Swap>
void swap_words(char* data, int64_t bytes, Swap swap) {
  for (char* end = data + bytes; data < end; data += sizeof(Word)) {
    Word word;
    std::memcpy(&word, data, sizeof(Word));
    word = swap(word);
    std::memcpy(data, &word, sizeof(Word));
  }
}

void swap_in_place(char* data, int64_t bytes, int64_t unit) {
  if (unit == 2) swap_words<uint16_t>(data, bytes, [](uint16_t w) { return __builtin_bswap16(w); });
  if (unit == 4) swap_words<uint32_t>(data, bytes, [](uint32_t w) { return __builtin_bswap32(w); });
  if (unit == 8) swap_words<uint64_t>(data, bytes, [](uint64_t w) { return __builtin_bswap64(w); });
}

TC_VECTOR_CODE void shuffle_windows(const char* src, int64_t src_step, char* dst, int64_t dst_step,
                                    int64_t count, const uint8_t* mask) {
#if defined(__x86_64__)
  const __m128i order = _mm_loadu_si128(reinterpret_cast<const __m128i*>(mask));
  if (src_step == kWindow && dst_step == kWindow) {
    const __m256i both = _mm256_broadcastsi128_si256(order);
    for (; count >= 4; count -= 4, src += 4 * kWindow, dst += 4 * kWindow) {
      __builtin_prefetch(dst + 512, 1);
      const auto* in = reinterpret_cast<const __m256i*>(src);
      const __m256i low = _mm256_loadu_si256(in), high = _mm256_loadu_si256(in + 1);
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(dst), _mm256_shuffle_epi8(low, both));
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(dst) + 1, _mm256_shuffle_epi8(high, both));
    }
  }
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(src + i * src_step));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(dst + i * dst_step),
                     _mm_shuffle_epi8(bytes, order));
  }
#elif defined(__aarch64__)
  const uint8x16_t order = vld1q_u8(mask);
  for (int64_t i = 0; i < count; ++i) {
    const uint8x16_t bytes = vld1q_u8(reinterpret_cast<const uint8_t*>(src + i * src_step));
    vst1q_u8(reinterpret_cast<uint8_t*>(dst + i * dst_step), vqtbl1q_u8(bytes, order));
  }
#else
  for (int64_t i = 0; i < count; ++i) {
    for (int b = 0; b < kWindow; ++b) dst[i * dst_step + b] = src[i * src_step + mask[b]];
  }
#endif
}

}  // namespace

Packer::Packer(const PixelLayout& layout)
    : layout_(layout),
      trivial_(layout.channels == 1 && layout.pitch == layout.item_size && layout.swap_unit == 1) {
  if (!trivial_ && use_vectors) prepare_shuffle();
}

void Packer::prepare_shuffle() {
  const auto [size, unit, pitch, channels, channel_stride] = layout_;
  const auto fits = [](int64_t stride) { return -kWindow <= stride && stride <= kWindow; };
  if (pitch == 0 || !fits(pitch) || !fits(channel_stride) || channels > kWindow) return;
  const int64_t reach = (channels - 1) * channel_stride;
  const int64_t low = std::min<int64_t>(reach, 0), span = std::abs(reach) + size;
  const int64_t packed = channels * size;
  if (span > kWindow || packed > kWindow) return;
  const int64_t pixels = std::min((kWindow - span) / std::abs(pitch) + 1, kWindow / packed);
  if (pixels * channels == 1 && unit == 1) return;

  per_shuffle_ = pixels;
  window_ = pitch > 0 ? low : low + span - kWindow;
  reserve_ = std::max((kWindow - span + std::abs(pitch) - 1) / std::abs(pitch) + 1,
                      (kWindow + packed - 1) / packed);
  for (int64_t byte = 0; byte < pixels * packed; ++byte) {
    const int64_t element = byte / size, within = (byte % size) ^ (unit - 1);
    mask_[byte] = static_cast<uint8_t>(element / channels * pitch +
                                       element % channels * channel_stride + within - window_);
  }
}

int64_t Packer::shuffle(const char* src, char* dst, int64_t pixels) const {
  if (per_shuffle_ == 0 || pixels < reserve_) return 0;
  const int64_t windows = (pixels - reserve_) / per_shuffle_ + 1;
  shuffle_windows(src + window_, per_shuffle_ * layout_.pitch, dst,
                  per_shuffle_ * layout_.channels * layout_.item_size, windows, mask_);
  return windows * per_shuffle_;
}

void Packer::operator()(const char* src, char* dst, int64_t pixels) const {
  const int64_t size = layout_.item_size, packed = layout_.channels * size;
  if (trivial_) {
    std::memcpy(dst, src, pixels * size);
    return;
  }
  const int64_t done = shuffle(src, dst, pixels);
  if (done == pixels) return;
  src += done * layout_.pitch;
  dst += done * packed;
  for (int64_t channel = 0; channel < layout_.channels; ++channel) {
    move_items(src + channel * layout_.channel_stride, layout_.pitch, dst + channel * size, packed,
               pixels - done, size);
  }
  swap_in_place(dst, (pixels - done) * packed, layout_.swap_unit);
}

void scatter(const char* src, char* dst, int64_t count, int64_t item_size, int64_t stride) {
  move_items(src, item_size, dst, stride, count, item_size);
}

}  // namespace tc
