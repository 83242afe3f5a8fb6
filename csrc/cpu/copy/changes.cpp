#include "cpu/copy/changes.h"

#include "cpu/copy/copier.h"
#include "cpu/copy/parallel.h"
#include "cpu/core/unaligned.h"

namespace tc {
namespace {

constexpr int64_t kTileElements = 4096, kTransposedColumns = 16;

template <class Word>
void store_each_change(const char* after, const char* before, char* dst, Axis axis) {
  char discarded[sizeof(Word)];  // choosing an address is faster than a branch on the data
  for (int64_t i = 0; i < axis.length; ++i) {
    const Word value = load_at<Word>(after + i * axis.src, 0);
    char* const targets[] = {discarded, dst + i * axis.dst};
    const bool changed = value != load_at<Word>(before + i * axis.src, 0);
    std::memcpy(targets[changed], &value, sizeof(Word));
  }
}

// Most blocks of a packed source have changed everywhere or nowhere, which vectors tell quickly.
template <class Word>
void store_changed_run(const char* after, const char* before, char* dst, Axis axis) {
  constexpr int64_t kBlock = 32, kSize = sizeof(Word);
  for (; axis.src == kSize && axis.length >= kBlock; axis.length -= kBlock) {
    Word changes = 0;
    for (int64_t i = 0; i < kBlock; ++i)
      changes += load_at<Word>(after, i) != load_at<Word>(before, i);
    if (changes == kBlock && axis.dst == kSize) {
      std::memcpy(dst, after, kBlock * kSize);
    } else if (changes == kBlock) {
      for (int64_t i = 0; i < kBlock; ++i)
        std::memcpy(dst + i * axis.dst, after + i * kSize, kSize);
    } else if (changes != 0) {
      store_each_change<Word>(after, before, dst, {kBlock, kSize, axis.dst});
    }
    after += kBlock * kSize;
    before += kBlock * kSize;
    dst += kBlock * axis.dst;
  }
  store_each_change<Word>(after, before, dst, axis);
}

template <class Word>
void store_changed_tile(const char* after, const char* before, char* dst, Axis rows, Axis columns) {
  if (columns.length < kTransposedColumns && rows.length > columns.length) std::swap(rows, columns);
  for (int64_t row = 0; row < rows.length; ++row) {
    const int64_t from = row * rows.src;
    store_changed_run<Word>(after + from, before + from, dst + row * rows.dst, columns);
  }
}

}  // namespace

void store_changes(CopyJob job, const char* before) {
  if (count_elements(job.shape) == 0) return;
  job.merge_axes();
  c10::SmallVector<Axis, 8> outer(1);
  for (size_t i = 0; i < job.shape.size(); ++i)
    outer.push_back({job.shape[i], job.src_strides[i], job.dst_strides[i]});

  // A tile spans the destination's densest axis and the source's densest other one.
  const Axis columns = outer.pop_back_val();
  std::sort(outer.begin() + 1, outer.end(),
            [](const Axis& a, const Axis& b) { return a.src > b.src; });
  const Axis rows = outer.pop_back_val();
  const bool transposed = rows.length > 1 && rows.src < columns.src;
  const int64_t width = std::min(columns.length, transposed ? kTransposedColumns : kTileElements);
  const int64_t height = std::min(rows.length, kTileElements / width);
  const int64_t across = at::divup(columns.length, width), down = at::divup(rows.length, height);
  int64_t tiles = across * down;
  for (const Axis& axis : outer) tiles *= axis.length;

  const int64_t size = item_size(job.from);
  const auto store = size == 1   ? store_changed_tile<uint8_t>
                     : size == 2 ? store_changed_tile<uint16_t>
                     : size == 4 ? store_changed_tile<uint32_t>
                                 : store_changed_tile<uint64_t>;
  for_pieces(tiles, width * height * size, [&](int64_t first, int64_t last) {
    for (int64_t tile = first; tile < last; ++tile) {
      const int64_t column = tile % across * width, row = tile / across % down * height;
      int64_t from = row * rows.src + column * columns.src;
      int64_t to = row * rows.dst + column * columns.dst;
      int64_t rest = tile / across / down;
      for (auto axis = outer.rbegin(); axis != outer.rend(); ++axis) {
        from += rest % axis->length * axis->src;
        to += rest % axis->length * axis->dst;
        rest /= axis->length;
      }
      store(job.src + from, before + from, job.dst + to,
            {std::min(height, rows.length - row), rows.src, rows.dst},
            {std::min(width, columns.length - column), columns.src, columns.dst});
    }
  });
}

}  // namespace tc
