#include "cpu/copy/weave.h"

#include "cpu/copy/move.h"
#include "cpu/copy/vector.h"
#include "cpu/core/unaligned.h"

#include <algorithm>

namespace tc {
namespace {

template <class From, class To>
TC_VECTOR_INLINE const char* cast_line(const char* __restrict values, int64_t top,
                                       To* __restrict line) {
  if constexpr (std::is_same_v<From, To>) return values + top * sizeof(To);
  for (size_t i = 0; i < kCacheLine / sizeof(To); ++i)
    line[i] = static_cast<To>(load_at<From>(values + top * sizeof(From), i));
  return reinterpret_cast<const char*>(line);
}

// The source type of runs whose dtypes differ.
struct Mixed;

// The values that make up a cache line of the result. Runs of mixed dtypes are cast into `spare` a
// few values at a time, so that the CPU's reads and writes of memory overlap.
template <class From, class To>
TC_VECTOR_INLINE const char* line_of(const Run& run, int64_t top, To* spare) {
  if (run.next) {
    const char* next = run.next + top * run.next_stride;
    __builtin_prefetch(next);
    if (run.next_stride > int64_t{sizeof(To)}) __builtin_prefetch(next + kCacheLine);
  }
  if constexpr (std::is_same_v<From, Mixed>) {
    if (run.dtype == ScalarType::Double) return cast_line<double>(run.values, top, spare);
    if (run.dtype == ScalarType::Float) return cast_line<float>(run.values, top, spare);
    if (run.dtype == ScalarType::Long) return cast_line<int64_t>(run.values, top, spare);
    return cast_line<int32_t>(run.values, top, spare);
  } else {
    return run.values + top * sizeof(From);
  }
}

// Lane number `lane` of two lines, or of the first if a vector has only one.
template <class From, class To>
TC_VECTOR_INLINE Vector lanes_of(const char* low, const char* high, int64_t lane) {
  if constexpr (std::is_same_v<From, double> && std::is_same_v<To, float>) {
    using Doubles = double __attribute__((vector_size(2 * kLane)));
    using Floats = float __attribute__((vector_size(kLane)));
    Doubles first, second;
    std::memcpy(&first, low + lane * sizeof first, sizeof first);
    std::memcpy(&second, high + lane * sizeof second, sizeof second);
    const Floats both[] = {__builtin_convertvector(first, Floats),
                           __builtin_convertvector(second, Floats)};
    return load_lanes(reinterpret_cast<const char*>(both), kLane);
  } else {
    return load_lanes(low + lane * kLane, high - low);
  }
}

// The last squares on either axis overlap those before them. With too few columns to fill a vector,
// the vector's lanes overlap too.
template <class From, class To, bool FillsVector>
TC_VECTOR_CODE void weave_vectors(const Weaving job) {
  constexpr int64_t kSize = sizeof(To), kSide = kLane / kSize, kLineRows = kCacheLine / kSize;
  const int64_t width = FillsVector ? kLanes * kSide : job.columns, upper = width - kSide;
  alignas(kCacheLine) To spare[kMostRuns][kLineRows];
  const char* lines[kMostRuns];
  for (int64_t done = 0; done < job.rows; done += kLineRows) {
    const int64_t top = std::min(done, job.rows - kLineRows);
    for (int64_t i = 0; i < job.columns; ++i) lines[i] = line_of<From>(job.runs[i], top, spare[i]);
    for (int64_t column = 0; column < job.columns; column += width) {
      const int64_t left = std::min(column, job.columns - width);
      const char *low[kSide], *high[kSide];
#pragma GCC unroll 16
      for (int i = 0; i < kSide; ++i) low[i] = lines[left + i], high[i] = lines[left + upper + i];
      char* out = job.dst + top * job.row_stride + left * kSize;
#pragma GCC unroll 4
      for (int64_t lane = 0; lane < kCacheLine / kLane; ++lane) {
        Vector values[kSide];
#pragma GCC unroll 16
        for (int i = 0; i < kSide; ++i) values[i] = lanes_of<From, To>(low[i], high[i], lane);
        transpose_lanes<kSize>(values);
#pragma GCC unroll 16
        for (int i = 0; i < kSide; ++i, out += job.row_stride) {
          __builtin_prefetch(out + job.write_ahead, 1);
          FillsVector ? store(out, values[i]) : store_lanes(out, upper * kSize, values[i]);
        }
      }
    }
  }
}

// Where nothing is cast, the type only tells the size of a value.
template <class From, class To = From>
void weave_as(const Weaving& job) {
  const bool fills = job.columns * int64_t{sizeof(To)} >= kLanes * kLane;
  fills ? weave_vectors<From, To, true>(job) : weave_vectors<From, To, false>(job);
}

void weave_in_vectors(const Weaving& job) {
  constexpr void (*kBySize[])(const Weaving&) = {weave_as<uint8_t>, weave_as<uint16_t>,
                                                 weave_as<uint32_t>, weave_as<uint64_t>,
                                                 weave_as<__uint128_t>};
  const auto all_are = [&](ScalarType dtype) {
    return std::all_of(job.runs, job.runs + job.columns,
                       [&](const Run& run) { return run.dtype == dtype; });
  };
  if (all_are(job.to)) return kBySize[__builtin_ctzll(item_size(job.to))](job);
  if (job.to == ScalarType::Double) return weave_as<Mixed, double>(job);
  all_are(ScalarType::Double) ? weave_as<double, float>(job) : weave_as<Mixed, float>(job);
}

}  // namespace

bool Weaving::uses_vectors() const {
  const int64_t size = item_size(to);
  return use_vectors && column_stride == size && columns * size >= kLane &&
         rows * size >= kCacheLine;
}

void weave(const Weaving& job) {
  if (job.uses_vectors()) return weave_in_vectors(job);
  const int64_t size = item_size(job.to);
  for (int64_t i = 0; i < job.columns; ++i) {
    char* dst = job.dst + i * job.column_stride;
    if (job.row_stride == size) {
      std::memcpy(dst, job.runs[i].values, job.rows * size);
    } else {
      move_pieces(job.runs[i].values, size, dst, job.row_stride, job.rows, size);
    }
  }
}

}  // namespace tc
