// A CopyJob cut into tiles, with the loops chosen for them. It needs neither Python nor threads.
#pragma once

#include "cpu/copy/cast.h"
#include "cpu/copy/job.h"
#include "cpu/copy/pack.h"

#include <optional>

namespace tc {

struct Axis {
  int64_t length = 1;
  int64_t src = 0;
  int64_t dst = 0;
};

// A tile is up to `band` rows, taken along `across`, of up to `run` pixels, taken along `row`.
struct Tiling {
  c10::SmallVector<Axis, 6> outer;
  Axis across, row, channel;
  int64_t band = 1, run = 1;
  bool transposes = false;  // the source is packed along `across`, and goes through transpose()
  bool in_cache = false;    // the job is small, and its rows do not compete for the cache's sets
};

class Copier {
 public:
  // The job has elements, and its axes are merged. Its addresses are not used, so one Copier
  // serves all arrays of that layout.
  explicit Copier(const CopyJob& job);

  int64_t tiles() const { return tiles_; }
  int64_t tile_bytes() const;
  void copy_tiles(const char* src, char* dst, int64_t first, int64_t last) const;
  void operator()(const char* src, char* dst) const { copy_tiles(src, dst, 0, tiles_); }

 private:
  void copy_tile(const char* src, char* dst, int64_t rows, int64_t pixels) const;
  void transpose_tile(const char* src, char* dst, int64_t rows, int64_t pixels) const;
  void fill_rows(const char* src, char* dst, int64_t rows, int64_t pixels) const;
  void cast_short_rows(const char* src, char* dst, int64_t rows, int64_t pixels) const;
  void pack_rows(const char* src, char* dst, int64_t pitch, int64_t rows, int64_t pixels) const;
  void copy_row(const char* src, char* dst, int64_t pixels) const;

  const Tiling tiling_;
  const int64_t from_size_, to_size_, swap_unit_;
  const Packer pack_;
  const bool dense_;      // a row of the result has no gaps
  bool streams_ = false;  // the writes of a result beyond the cache are most of the work
  int64_t tiles_;
  std::optional<Caster> cast_;
  Caster::StridedLoop strided_cast_ = nullptr;  // takes the place of packing and casting
};

}  // namespace tc
