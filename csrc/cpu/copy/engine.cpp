#include "cpu/copy/engine.h"

#include "cpu/copy/cast.h"
#include "cpu/copy/pack.h"
#include "cpu/core/python.h"

#include <ATen/Parallel.h>

#include <cstdlib>
#include <optional>

namespace tc {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kBytesPerThread = 256 << 10;  // also the least that is worth releasing the GIL
constexpr int64_t kBytesBetweenSignals = 256 << 20;
constexpr int64_t kShortAxis = 8;

struct Axis {
  int64_t length = 1;
  int64_t src = 0;
  int64_t dst = 0;
};
using Axes = c10::SmallVector<Axis, 6>;

// The job as tiles. A tile is up to `band` rows, taken along `across`, of up to `run` pixels, taken
// along `row`.
struct Tiling {
  Axes outer;
  Axis across, row, channel;
  int64_t band = 1, run = 1;
};

Axis take(Axes& axes, Axis* which) {
  const Axis axis = *which;
  axes.erase(which);
  return axis;
}

PixelLayout pixel_layout(const CopyJob& job, const Axis& row, const Axis& channel) {
  return {item_size(job.from), job.swapped ? swap_unit(job.from) : 1, row.src, channel.length,
          channel.src};
}

Tiling choose_tiling(const CopyJob& job) {
  Tiling tiling;
  Axes& axes = tiling.outer;
  for (size_t i = 0; i < job.shape.size(); ++i) {
    axes.push_back({job.shape[i], job.src_strides[i], job.dst_strides[i]});
  }
  const int64_t to_size = item_size(job.to);
  tiling.row = take(axes, &axes.back());

  // A short last axis would make for many tiny runs, so the runs go along the one before it.
  if (!axes.empty() && tiling.row.length < kShortAxis && axes.back().length > tiling.row.length) {
    const Axis last = std::exchange(tiling.row, take(axes, &axes.back()));
    const bool packed = last.dst == to_size && tiling.row.dst == last.length * to_size;
    (packed ? tiling.channel : tiling.across) = last;
  }
  if (tiling.across.length == 1 && !axes.empty()) {
    // Rows that share the source's cache lines belong to one tile.
    Axis* nearest = std::min_element(axes.begin(), axes.end(), [](const Axis& a, const Axis& b) {
      return std::abs(a.src) < std::abs(b.src);
    });
    const bool interleaved = std::abs(nearest->src) < std::abs(tiling.row.src);
    tiling.across = take(axes, interleaved ? nearest : &axes.back());
  }

  const bool transposes = std::abs(tiling.row.src) > kCacheLine && tiling.across.length > 1 &&
                          std::abs(tiling.across.src) < kCacheLine;
  const bool one_block = tiling.row.src == to_size && job.moves_bits() &&
                         tiling.row.dst == to_size && tiling.channel.length == 1;
  tiling.run = transposes ? 64 : one_block ? kBytesPerThread / to_size : 4 * kRunLength;
  tiling.run = std::min(tiling.run, tiling.row.length);
  tiling.band =
      std::min<int64_t>(tiling.across.length, one_block && tiling.run > kRunLength ? 1 : 64);
  return tiling;
}

int64_t pieces(int64_t length, int64_t piece) {
  return (length + piece - 1) / piece;
}

class Copier {
 public:
  explicit Copier(const CopyJob& job)
      : job_(job),
        tiling_(choose_tiling(job)),
        pack_(pixel_layout(job, tiling_.row, tiling_.channel)),
        to_size_(item_size(job.to)),
        dense_(tiling_.row.dst == tiling_.channel.length * to_size_) {
    if (!job.moves_bits()) cast_.emplace(job.from, job.to, job.unit_range);
  }

  int64_t tiles() const {
    int64_t count =
        pieces(tiling_.row.length, tiling_.run) * pieces(tiling_.across.length, tiling_.band);
    for (const Axis& axis : tiling_.outer) count *= axis.length;
    return count;
  }

  int64_t tile_bytes() const {
    return tiling_.band * tiling_.run * tiling_.channel.length *
           std::max(to_size_, item_size(job_.from));
  }

  void copy_tiles(int64_t first, int64_t last) const {
    for (int64_t tile = first; tile < last; ++tile) copy_tile(tile);
  }

 private:
  void copy_tile(int64_t index) const {
    const char* src = job_.src;
    char* dst = job_.dst;
    // Moves to this tile's piece of the axis, and returns the length of the piece.
    const auto enter = [&](const Axis& axis, int64_t piece) {
      const int64_t count = pieces(axis.length, piece), start = index % count * piece;
      index /= count;
      src += start * axis.src;
      dst += start * axis.dst;
      return std::min(piece, axis.length - start);
    };
    const int64_t pixels = enter(tiling_.row, tiling_.run);
    const int64_t rows = enter(tiling_.across, tiling_.band);
    for (size_t axis = tiling_.outer.size(); axis-- > 0;) enter(tiling_.outer[axis], 1);
    for (int64_t row = 0; row < rows; ++row) {
      copy_row(src + row * tiling_.across.src, dst + row * tiling_.across.dst, pixels);
    }
  }

  void copy_row(const char* src, char* dst, int64_t pixels) const {
    if (dense_ && !cast_) return pack_(src, dst, pixels);
    alignas(64) char packed[kRunLength * kLargestItem], casted[kRunLength * kLargestItem];
    const int64_t channels = tiling_.channel.length, step = kRunLength / channels;
    for (int64_t start = 0; start < pixels; start += step) {
      const int64_t count = std::min(step, pixels - start);
      const char* run = src + start * tiling_.row.src;
      char* out = dst + start * tiling_.row.dst;
      // Fetches the result's cache lines while the run is being packed.
      if (dense_) {
        for (int64_t byte = 0; byte < count * tiling_.row.dst; byte += kCacheLine)
          __builtin_prefetch(out + byte, 1);
      }
      if (!pack_.trivial()) {
        pack_(run, packed, count);
        run = packed;
      }
      if (cast_) {
        (*cast_)(run, dense_ ? out : casted, count * channels);
        run = casted;
      }
      if (!dense_) scatter(run, out, count, to_size_, tiling_.row.dst);
    }
  }

  const CopyJob& job_;
  const Tiling tiling_;
  const Packer pack_;
  const int64_t to_size_;
  const bool dense_;  // a row of the result has no gaps
  std::optional<Caster> cast_;
};

}  // namespace

void copy_on_host(CopyJob job) {
  if (count_elements(job.shape) == 0) return;
  job.merge_axes();
  const Copier copier(job);
  const int64_t tiles = copier.tiles(), grain = pieces(kBytesPerThread, copier.tile_bytes());
  if (tiles <= grain) return copier.copy_tiles(0, tiles);

  const int64_t slab = pieces(kBytesBetweenSignals, copier.tile_bytes());
  for (int64_t start = 0; start < tiles; start += slab) {
    if (start > 0) check_signals();
    const GilRelease released;
    at::parallel_for(start, std::min(start + slab, tiles), grain,
                     [&](int64_t first, int64_t last) { copier.copy_tiles(first, last); });
  }
}

}  // namespace tc
