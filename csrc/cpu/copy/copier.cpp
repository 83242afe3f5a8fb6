#include "cpu/copy/copier.h"

#include "cpu/copy/move.h"
#include "cpu/copy/transpose.h"
#include "cpu/copy/vector.h"

#include <algorithm>
#include <cstdlib>

namespace tc {
namespace {

constexpr int64_t kShortAxis = 8;
constexpr int64_t kTileBytes = 256 << 10;
constexpr int64_t kSmallJob = 1 << 20, kLargeResult = 10 << 20;
constexpr int64_t kAliasingPitch = 512;
// A tile that is transposed passes through a buffer of this size. Its rows are padded there, since
// those of the source and of the result may all fall into the same few sets of the cache.
constexpr int64_t kTransposedRows = 128, kTransposedRowBytes = 512;
constexpr int64_t kTransposedPitch = kTransposedRowBytes + kCacheLine;

int64_t pieces(int64_t length, int64_t piece) {
  return length <= piece ? 1 : (length + piece - 1) / piece;
}

// The size of the fewest equal pieces of at most `most`, so that the last is not a sliver.
int64_t even_piece(int64_t length, int64_t most) {
  return pieces(length, pieces(length, most));
}

Tiling choose_tiling(const CopyJob& job) {
  Tiling tiling;
  auto& axes = tiling.outer;
  const auto take = [&](Axis* which) {
    const Axis axis = *which;
    axes.erase(which);
    return axis;
  };
  for (size_t i = 0; i < job.shape.size(); ++i)
    axes.push_back({job.shape[i], job.src_strides[i], job.dst_strides[i]});
  const int64_t from_size = item_size(job.from), to_size = item_size(job.to);
  Axis &row = tiling.row, &across = tiling.across;
  row = take(&axes.back());
  // A short last axis would make for many tiny runs, so the runs go along the one before it.
  if (!axes.empty() && row.length < kShortAxis && axes.back().length > row.length) {
    const Axis last = std::exchange(row, take(&axes.back()));
    (last.dst == to_size ? tiling.channel : across) = last;
  }
  if (across.length == 1 && !axes.empty()) {
    // Rows that share the source's cache lines belong to one tile.
    const auto distance = [](const Axis& axis) {
      return static_cast<uint64_t>(std::abs(axis.src)) - 1;
    };
    Axis* nearest = std::min_element(axes.begin(), axes.end(), [&](const Axis& a, const Axis& b) {
      return distance(a) < distance(b);
    });
    const bool interleaved = row.src != 0 && distance(*nearest) < distance(row);
    across = take(interleaved ? nearest : &axes.back());
  }
  const bool dense = row.dst == to_size && tiling.channel.length == 1;
  tiling.in_cache = count_elements(job.shape) * (from_size + to_size) <= kSmallJob &&
                    row.src % kAliasingPitch != 0 && across.dst % kAliasingPitch != 0;
  const bool wide_items = from_size == 16 || (from_size == 8 && job.from != job.to);
  tiling.transposes = dense && std::abs(across.src) == from_size && std::abs(row.src) > from_size &&
                      !(tiling.in_cache && wide_items) &&
                      can_transpose(row.length, across.length, from_size);
  const bool crosses = !tiling.in_cache && std::abs(row.src) > kCacheLine && across.length > 1 &&
                       across.src != 0 && std::abs(across.src) < kCacheLine;
  const int64_t pixel = tiling.channel.length * std::max(from_size, to_size);
  if (tiling.transposes) {
    tiling.run = even_piece(row.length, kTransposedRowBytes / from_size);
    tiling.band = even_piece(across.length, kTransposedRows);
  } else if (crosses) {
    tiling.run = std::min<int64_t>(row.length, 64);
    tiling.band = std::min<int64_t>(across.length, 64);
  } else {
    const bool rows_mingle =
        across.length > 1 && (std::abs(across.src) < std::abs(row.src) || across.dst < row.dst);
    tiling.run = std::min(row.length, rows_mingle ? 4 * kRunLength : kTileBytes / pixel);
    tiling.band = std::min(across.length, std::max<int64_t>(kTileBytes / (tiling.run * pixel), 1));
  }
  return tiling;
}

}  // namespace

Copier::Copier(const CopyJob& job)
    : tiling_(choose_tiling(job)),
      from_size_(item_size(job.from)),
      to_size_(item_size(job.to)),
      swap_unit_(job.swapped ? swap_unit(job.from) : 1),
      pack_({from_size_, swap_unit_, tiling_.row.src, tiling_.channel.length, tiling_.channel.src},
            tiling_.run),
      dense_(tiling_.row.dst == tiling_.channel.length * to_size_),
      tiles_(pieces(tiling_.row.length, tiling_.run) *
             pieces(tiling_.across.length, tiling_.band)) {
  for (const Axis& axis : tiling_.outer) tiles_ *= axis.length;
  if (job.moves_bits()) return;
  cast_.emplace(job.from, job.to, job.unit_range);
  streams_ = dense_ && to_size_ > from_size_ && count_elements(job.shape) * to_size_ > kLargeResult;
  // One shuffle reverses several items, which pays if the cast has vector instructions too.
  const bool scalar_cast =
      from_size_ == 16 ||
      (from_size_ == 8 && c10::isIntegralType(job.from, false) && c10::isFloatingType(job.to));
  if (!dense_ || job.swapped || tiling_.channel.length > 1 || pack_.trivial()) return;
  if (job.from == ScalarType::Byte && job.to == ScalarType::Float && tiling_.run >= 128) {
    strided_cast_ = Caster::channel_loop(tiling_.row.src, job.unit_range);
  } else if (tiling_.row.src != -from_size_ || scalar_cast) {
    strided_cast_ = Caster::strided_loop(job.from, job.to);
  }
}

int64_t Copier::tile_bytes() const {
  return tiling_.band * tiling_.run * tiling_.channel.length * std::max(to_size_, from_size_);
}

void Copier::copy_tiles(const char* src, char* dst, int64_t first, int64_t last) const {
  if (tiles_ == 1) return copy_tile(src, dst, tiling_.band, tiling_.run);
  for (int64_t tile = first; tile < last; ++tile) {
    int64_t index = tile, from = 0, to = 0;
    // Moves to this tile's piece of the axis, and returns the length of the piece.
    const auto enter = [&](const Axis& axis, int64_t piece) {
      if (axis.length <= piece) return axis.length;
      const int64_t count = pieces(axis.length, piece), start = index % count * piece;
      index /= count;
      from += start * axis.src;
      to += start * axis.dst;
      return std::min(piece, axis.length - start);
    };
    const int64_t pixels = enter(tiling_.row, tiling_.run);
    const int64_t rows = enter(tiling_.across, tiling_.band);
    for (size_t axis = tiling_.outer.size(); axis-- > 0;) enter(tiling_.outer[axis], 1);
    copy_tile(src + from, dst + to, rows, pixels);
  }
}

void Copier::copy_tile(const char* src, char* dst, int64_t rows, int64_t pixels) const {
  const Axis& across = tiling_.across;
  if (tiling_.transposes && can_transpose(pixels, rows, from_size_))
    return transpose_tile(src, dst, rows, pixels);
  const int64_t elements = pixels * tiling_.channel.length;
  if (dense_ && across.src == 0 && rows > 1 && (cast_ || !pack_.trivial())) {
    copy_row(src, dst, pixels);
    return move_pieces(dst, 0, dst + across.dst, across.dst, rows - 1, elements * to_size_);
  }
  if (dense_ && tiling_.row.src == 0 && elements == pixels)
    return fill_rows(src, dst, rows, pixels);
  if (dense_ && !cast_) return pack_rows(src, dst, across.dst, rows, pixels);
  if (dense_ && !strided_cast_ && elements <= kRunLength / 8 && across.dst == elements * to_size_)
    return cast_short_rows(src, dst, rows, pixels);
  for (int64_t row = 0; row < rows; ++row)
    copy_row(src + row * across.src, dst + row * across.dst, pixels);
}

void Copier::transpose_tile(const char* src, char* dst, int64_t rows, int64_t pixels) const {
  alignas(64) char buffer[kTransposedRows * kTransposedPitch];
  int64_t dst_pitch = tiling_.across.dst;
  if (tiling_.across.src < 0) {
    src += (rows - 1) * tiling_.across.src;
    dst += (rows - 1) * dst_pitch;
    dst_pitch = -dst_pitch;
  }
  if (tiling_.in_cache && !cast_ && swap_unit_ == 1)
    return transpose(src, tiling_.row.src, dst, dst_pitch, pixels, rows, from_size_, false);
  transpose(src, tiling_.row.src, buffer, kTransposedPitch, pixels, rows, from_size_,
            !tiling_.in_cache);
  const int64_t ahead = tiling_.in_cache ? rows : 8;
  for (int64_t row = 0; row < rows; ++row) {
    char *values = buffer + row * kTransposedPitch, *out = dst + row * dst_pitch;
    for (int64_t byte = 0; row + ahead < rows && byte < pixels * to_size_; byte += kCacheLine)
      __builtin_prefetch(out + ahead * dst_pitch + byte, 1);
    if (swap_unit_ > 1) swap_in_place(values, pixels * from_size_, swap_unit_);
    if (cast_) {
      (*cast_)(values, out, pixels);
    } else {
      std::copy_n(values, pixels * from_size_, out);
    }
  }
}

// Each row repeats one element.
void Copier::fill_rows(const char* src, char* dst, int64_t rows, int64_t pixels) const {
  constexpr int64_t kFew = 64;
  alignas(64) char packed[kFew * kLargestItem], casted[kFew * kLargestItem];
  const Axis& across = tiling_.across;
  for (int64_t first = 0; first < rows; first += kFew) {
    const int64_t count = std::min(kFew, rows - first);
    char* out = dst + first * across.dst;
    move_pieces(src + first * across.src, across.src, packed, from_size_, count, from_size_);
    swap_in_place(packed, count * from_size_, swap_unit_);
    if (cast_) (*cast_)(packed, casted, count);
    fill_with_each(cast_ ? casted : packed, to_size_, out, across.dst, count, pixels);
  }
}

// The rows of the result adjoin, so one cast serves several.
void Copier::cast_short_rows(const char* src, char* dst, int64_t rows, int64_t pixels) const {
  alignas(64) char packed[kRunLength * kLargestItem];
  const int64_t elements = pixels * tiling_.channel.length, step = kRunLength / elements;
  for (int64_t first = 0; first < rows; first += step) {
    const int64_t count = std::min(step, rows - first);
    pack_rows(src + first * tiling_.across.src, packed, elements * from_size_, count, pixels);
    (*cast_)(packed, dst + first * tiling_.across.dst, count * elements);
  }
}

void Copier::pack_rows(const char* src, char* dst, int64_t pitch, int64_t rows,
                       int64_t pixels) const {
  const int64_t step = tiling_.across.src, pixel = tiling_.channel.length * from_size_;
  if (pack_.trivial()) return move_pieces(src, step, dst, pitch, rows, pixels * pixel);
  const bool repeats = tiling_.row.src == 0;
  for (int64_t row = 0; row < rows; ++row) {
    pack_(src + row * step, dst + row * pitch, repeats ? 1 : pixels);
    if (repeats) repeat_first(dst + row * pitch, pixel, pixels);
  }
}

void Copier::copy_row(const char* src, char* dst, int64_t pixels) const {
  const int64_t channels = tiling_.channel.length;
  if (dense_ && tiling_.row.src == 0 && pixels > 1) {
    copy_row(src, dst, 1);
    return repeat_first(dst, channels * to_size_, pixels);
  }
  if (dense_ && !cast_) return pack_(src, dst, pixels);
  if (dense_ && pack_.trivial() && !streams_) return (*cast_)(src, dst, pixels * channels);
  if (strided_cast_) return strided_cast_(src, tiling_.row.src, dst, pixels);
  const int64_t pixel = channels * to_size_;
  if (!cast_ && swap_unit_ == 1 && (channels == 1 || tiling_.channel.src == from_size_))
    return move_pieces(src, tiling_.row.src, dst, tiling_.row.dst, pixels, pixel);
  alignas(64) char packed[kRunLength * kLargestItem], casted[kRunLength * kLargestItem];
  // With short runs the CPU's reads and writes of memory overlap.
  constexpr int64_t kStreamedRun = 1024, kBytesAhead = 2048;
  const int64_t step = streams_ ? kStreamedRun / pixel : kRunLength / channels;
  for (int64_t start = 0; start < pixels; start += step) {
    const int64_t count = std::min(step, pixels - start);
    const char* run = src + start * tiling_.row.src;
    char* out = dst + start * tiling_.row.dst;
    for (int64_t byte = 0; dense_ && !tiling_.in_cache && byte < count * pixel; byte += kCacheLine)
      __builtin_prefetch(out + (streams_ ? kBytesAhead : 0) + byte, 1);
    if (!pack_.trivial()) {
      pack_(run, packed, count);
      run = packed;
    }
    if (cast_) {
      (*cast_)(run, dense_ ? out : casted, count * channels);
      run = casted;
    }
    if (!dense_) move_pieces(run, pixel, out, tiling_.row.dst, count, pixel);
  }
}

}  // namespace tc
