// An array whose values lie in several places, or are encoded: Arrow's chunks, a table's columns.
#pragma once

#include "cpu/core/arrow_abi.h"
#include "cpu/core/unaligned.h"
#include "cpu/core/view.h"
#include "cpu/read/decimal.h"
#include "cpu/read/time_scale.h"

#include <cstring>
#include <memory>
#include <vector>

namespace tc {

// Integers of any dtype that point into other values.
struct Indices {
  const char* data = nullptr;
  ScalarType dtype = ScalarType::Undefined;

  // Calls `visitor(Tag<T>{})` for the C++ type of an index.
  template <class Visitor>
  void visit(Visitor&& visitor) const {
    visit_dtype(dtype, [&](auto tag) {
      using T = typename decltype(tag)::type;
      if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) visitor(tag);
    });
  }

  int64_t operator[](int64_t i) const {
    int64_t index = 0;
    visit([&](auto tag) { index = load_at<typename decltype(tag)::type>(data, i); });
    return index;
  }

  // For the ends of `count` runs. Calls `visitor(run, repeats)` for each run that has some of the
  // `rows` rows from `first` on. False if the ends do not rise to the last of those rows.
  template <class Visitor>
  bool for_each_run(int64_t count, int64_t first, int64_t rows, Visitor&& visitor) const {
    int64_t run = 0;
    for (int64_t above = count; run < above;) {
      const int64_t middle = run + (above - run) / 2;
      (*this)[middle] > first ? above = middle : run = middle + 1;
    }
    const int64_t end = first + rows;
    visit([&](auto tag) {
      for (; first < end && run < count; ++run) {
        const auto reached =
            std::min<int64_t>(load_at<typename decltype(tag)::type>(data, run), end);
        if (reached <= first) return;
        visitor(run, reached - std::exchange(first, reached));
      }
    });
    return first == end;
  }
};

// A bit for each entry, from bit `first` on, which is 0 for a null. Without bits, none is null.
struct Validity {
  const uint8_t* bits = nullptr;
  int64_t first = 0;

  bool is_null(int64_t i) const {
    return bits && !(bits[(first + i) >> 3] >> ((first + i) & 7) & 1);
  }
};

struct Encoding;

// Host values. If they are encoded, the view has no data, and describes them as they will lie once
// they are decoded into one packed run.
struct Block {
  ForeignView view;
  std::unique_ptr<Encoding> encoding;

  // The same values, without an owner.
  Block clone() const;
};

// How a run of `count` values is stored. They come in entries of `width` values. The reader has
// checked every index, and that every value fits the block's dtype.
struct EncodingRule {
  enum Kind : uint8_t {
    Bits,      // bools, eight to a byte, from bit `first` of `data` on
    Decimals,  // `data` has numbers in the format `decimal`
    Times,     // `values` has integers, which `time_scale` brings to another unit
    Gather,    // entry i starts at value (indices[i] - first) * step of `values`, unless it is null
    Runs,      // entry i is entry r of `values`, for the first r with first + i < indices[r]
    Filled,    // `values`, but for the entries that are null
    Nulls,     // nothing but nulls
  };

  Kind kind;
  int64_t count = 0;
  const char* data = nullptr;
  int64_t first = 0;
  int64_t width = 1;
  int64_t step = 1;
  Indices indices{};
  Validity validity{};
  char fill[8] = {};  // the value that a null becomes
  DecimalFormat decimal{};
  TimeScale time_scale{};
};

// The rule, and the values that it applies to.
struct Encoding : EncodingRule {
  Block values{};  // packed, if they are not encoded themselves
};

inline Block Block::clone() const {
  Encoding* copy = encoding ? new Encoding{*encoding, encoding->values.clone()} : nullptr;
  return {view.without_owner(), std::unique_ptr<Encoding>(copy)};
}

// One column of a table, within one batch of rows. It is far smaller than a Block, since a table
// may have millions.
struct Strip {
  const char* data = nullptr;
  int64_t stride = 0;
  const Block* encoded = nullptr;  // if set, `data` and `stride` are unused
  ScalarType dtype = ScalarType::Undefined;
  bool swapped = false;
};

struct Parts {
  // An array that is no table has one column, whose blocks follow each other along the first axis.
  // A table keeps here only the blocks that its strips point to.
  std::vector<std::vector<Block>> columns;
  bool is_table = false;
  Dims batch_rows;                      // of a table, from top to bottom
  std::vector<Strip> strips;            // for each batch, one for each column
  const ArrowSchema* schema = nullptr;  // of an Arrow table, for the names in errors
  Owner owner;                          // of whatever the blocks do not own
};

}  // namespace tc
