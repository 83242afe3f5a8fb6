// Arrow's types whose values are in a child: lists, list views, dictionaries and runs.
#include "cpu/core/error.h"
#include "cpu/read/arrow/column.h"

#include <charconv>

namespace tc {
namespace {

bool is_plain_list(const ArrowSchema& schema) {
  const std::string_view format = schema.format ? schema.format : "";
  return (format == "+l" || format == "+L" || format == "+vl" || format == "+vL") &&
         !schema.dictionary && metadata_value(schema.metadata, "ARROW:extension:name").empty();
}

// Whether the integers count up from the first in steps of `step`, without overflowing.
bool count_up(Indices numbers, int64_t length, int64_t step) {
  bool even = false;
  numbers.visit([&](auto tag) {
    using T = typename decltype(tag)::type;
    using Bits = std::make_unsigned_t<T>;
    T reach = 0;
    const T first = load_at<T>(numbers.data, 0);
    if (__builtin_mul_overflow(length - 1, step, &reach) ||
        __builtin_add_overflow(first, reach, &reach))
      return;
    // With no branch, the loop is vectorized.
    Bits differences = 0, expected = first;
    const auto rise = static_cast<Bits>(step);
#pragma GCC unroll 4
    for (int64_t i = 0; i < length; ++i, expected += rise)
      differences |= load_at<Bits>(numbers.data, i) ^ expected;
    even = differences == 0;
  });
  return even;
}

// The index of a null may be anything.
bool all_below(Indices indices, Validity validity, int64_t length, int64_t limit) {
  bool inside = true;
  indices.visit([&](auto tag) {
    using T = typename decltype(tag)::type;
    T lowest = 0, highest = 0;
    const auto note = [&](int64_t i) {
      const T index = load_at<T>(indices.data, i);
      lowest = std::min(lowest, index);
      highest = std::max(highest, index);
    };
    bool any = !validity.bits && length > 0;
    for (int64_t i = 0; !validity.bits && i < length; ++i) note(i);
    for (int64_t i = 0; validity.bits && i < length; ++i) {
      if (!validity.is_null(i)) note(i), any = true;
    }
    inside = !any || (lowest == 0 && static_cast<uint64_t>(highest) < static_cast<uint64_t>(limit));
  });
  return inside;
}

// Appends all that the values of an array depend on. Nothing of it has been checked yet.
void identify(const ArrowArray* array, int depth, std::vector<intptr_t>& key) {
  if (!array || depth >= kMaxDims) return key.push_back(-1);
  key.insert(key.end(), {array->length, array->offset, array->null_count != 0, array->n_buffers,
                         array->n_children});
  for (int64_t i = 0; array->buffers && i < std::min<int64_t>(array->n_buffers, 3); ++i)
    key.push_back(reinterpret_cast<intptr_t>(array->buffers[i]));
  for (int64_t i = 0; array->children && i < std::min<int64_t>(array->n_children, 2); ++i)
    identify(array->children[i], depth + 1, key);
  identify(array->dictionary, depth + 1, key);
}

}  // namespace

void ArrowColumn::expect_children(const ArrowSchema& schema, int64_t count,
                                  const char* fault) const {
  if (schema.n_children != count || !schema.children) malformed(fault);
  for (int64_t i = 0; i < count; ++i) {
    if (!schema.children[i]) malformed(fault);
  }
}

void ArrowColumn::split_rows(ForeignView& view, int64_t lists, int64_t length) const {
  view.shape[0] = length;
  view.shape.insert(view.shape.begin(), lists);
  if (!size_fits(view.shape, item_size(view.dtype))) malformed("its list size overflows");
  view.strides.insert(view.strides.begin(), length * view.strides[0]);
}

int64_t& ArrowColumn::list_length(int depth) {
  if (list_lengths_.size() <= static_cast<size_t>(depth)) list_lengths_.resize(depth + 1, -1);
  return list_lengths_[depth];
}

// Counts them without adding them to the column's.
int64_t ArrowColumn::nulls_in(const ArrowSchema& schema, const ArrowArray* chunk, int64_t start,
                              int64_t length, int depth) {
  const int64_t before = nulls_;
  read(schema, chunk, start, length, depth);
  return std::exchange(nulls_, before) - before;
}

Block ArrowColumn::read_items(const ArrowSchema& schema, const ArrowArray* chunk, int64_t start,
                              int64_t length, IntArrayRef starts, IntArrayRef lengths) {
  const int64_t before = nulls_;
  Block values = read(schema, chunk, start, length, 1);
  const bool has_nulls = std::exchange(nulls_, before) > before;
  for (size_t row = 0; has_nulls && row < starts.size(); ++row) {
    if (lengths[row] > 0) nulls_ += nulls_in(schema, chunk, start + starts[row], lengths[row], 1);
  }
  return values;
}

Block ArrowColumn::read_fixed_list(const Rows& rows) {
  expect_children(rows.schema, 1, "a list needs one child");
  const Validity validity = enter_nullable(rows.chunk, rows.start, rows.length, 1, 1);
  const std::string_view size = rows.schema.format + 3;
  int64_t length = 0, first = 0, count = 0;
  const auto [end, error] = std::from_chars(size.data(), size.data() + size.size(), length);
  if (error != std::errc() || *end || length < 0) malformed("its list size is no number");
  if (rows.chunk && __builtin_mul_overflow(rows.first(), length, &first))
    malformed("its offset overflows");
  if (__builtin_mul_overflow(rows.length, length, &count)) malformed("its list size overflows");
  const int64_t before = nulls_;
  Block block = read(*rows.schema.children[0], rows.child(0), first, count, rows.depth + 1);
  // The items of a null list are not counted again.
  if (validity.bits) nulls_ = before;
  split_rows(block.view, rows.length, length);
  cover_nulls(block, validity);
  return block;
}

// With `uses`, only those lists are looked at, and no other row of the block may be decoded.
Block ArrowColumn::read_list(const Rows& rows, const Uses* uses) {
  const int64_t before = nulls_;
  expect_children(rows.schema, 1, "a list needs one child");
  const bool views = rows.schema.format[1] == 'v';
  const ScalarType dtype =
      rows.schema.format[1 + views] == 'l' ? ScalarType::Int : ScalarType::Long;
  const Validity validity = enter_nullable(rows.chunk, rows.start, rows.length, 2 + views, 1);
  if (uses) nulls_ = before;
  int64_t first = 0, length = std::max<int64_t>(list_length(rows.depth), 0), count = 0;
  if (rows.length > 0) {
    const auto buffer = [&](int i) {
      const char* data = static_cast<const char*>(rows.chunk->buffers[i]);
      return Indices{data + rows.first() * item_size(dtype), dtype};
    };
    const Indices offsets = buffer(1), sizes = views ? buffer(2) : Indices();
    first = offsets[0];
    length = views ? sizes[0] : first >= 0 && offsets[1] >= first ? offsets[1] - first : -1;
    const bool in_a_row = !uses && !validity.bits && first >= 0 && length >= 0 &&
                          count_up(offsets, rows.length + !views, length) &&
                          (!views || count_up(sizes, rows.length, 0));
    if (!in_a_row) return read_scattered_lists(rows, offsets, sizes, validity, uses);
    if (__builtin_mul_overflow(rows.length, length, &count)) malformed("its list size overflows");
    list_length(rows.depth) = length;
  }
  // A dictionary may have no list to measure, and still give the shape of rows that are null.
  guessed_ |= list_length(rows.depth) < 0;
  Block block = read(*rows.schema.children[0], rows.child(0), first, count, rows.depth + 1);
  split_rows(block.view, rows.length, length);
  return block;
}

// For lists that are null, out of order, apart or ragged. Without sizes, each ends at the next.
Block ArrowColumn::read_scattered_lists(const Rows& rows, Indices offsets, Indices sizes,
                                        Validity validity, const Uses* uses) {
  const int64_t used = uses ? uses->rows : rows.length;
  // The list that a row has, or -1 for a null.
  const auto list_of = [&](int64_t row) {
    const int64_t list = !uses ? row : uses->validity.is_null(row) ? -1 : uses->indices[row];
    return list < 0 || validity.is_null(list) ? -1 : list;
  };
  int64_t model = -1, length = 0, begin = 0, end = 0;
  for (int64_t row = 0; row < used; ++row) {
    const int64_t list = list_of(row);
    if (list < 0) continue;
    const int64_t offset = offsets[list];
    if (offset < 0 || (!sizes.data && offsets[list + 1] < 0))
      malformed("a list offset is negative");
    const int64_t size = sizes.data ? sizes[list] : offsets[list + 1] - offset;
    int64_t stop = 0;
    if (size < 0 || __builtin_add_overflow(offset, size, &stop))
      malformed("a list size is out of range");
    if (model < 0) model = row, length = size, begin = offset;
    if (size != length) {
      if (!options_.by_column) refuse_nulls();
      refuse(PyExc_ValueError, "ragged input: list ", row, " of ", what(), " has length ", size,
             ", but list ", model, " has length ", length, Remedy::Pad,
             "pad() takes such a column");
    }
    begin = std::min(begin, offset);
    end = std::max(end, stop);
  }
  if (model >= 0) list_length(rows.depth) = length;
  guessed_ |= list_length(rows.depth) < 0;
  length = std::max<int64_t>(list_length(rows.depth), 0);

  const ArrowSchema& items = *rows.schema.children[0];
  const int64_t before = nulls_;
  Block values = read(items, rows.child(0), begin, end - begin, rows.depth + 1);
  // A null that lies between the lists is in none of them.
  if (std::exchange(nulls_, before) > before) {
    for (int64_t row = 0; row < used; ++row) {
      const int64_t list = list_of(row);
      if (list < 0) continue;
      const int64_t found = nulls_in(items, rows.child(0), offsets[list], length, rows.depth + 1);
      nulls_ += found;
    }
  }
  int64_t count = 0;
  if (__builtin_mul_overflow(rows.length, length, &count)) malformed("its list size overflows");
  Block block = encode(Encoding::Gather, std::move(values), count);
  Encoding& gather = *block.encoding;
  gather.width *= length;
  gather.first = begin;
  gather.indices = offsets;
  gather.validity = validity;
  split_rows(block.view, rows.length, length);
  return block;
}

// Reading some types takes a pass over the values, which is made once for a long dictionary.
ArrowColumn::Dictionary ArrowColumn::read_entries(const Rows& rows, const ArrowArray* entries) {
  const int64_t size = entries ? entries->length : 0;
  std::vector<intptr_t> key;
  if (size > rows.length) {
    key.push_back(reinterpret_cast<intptr_t>(rows.schema.dictionary));
    identify(entries, rows.depth, key);
    if (const auto known = dictionaries_.find(key); known != dictionaries_.end())
      return {known->second.values.clone(), known->second.has_nulls, known->second.is_ragged};
  }
  const int64_t before = nulls_;
  const bool guessed_before = std::exchange(guessed_, false);
  Block values;
  bool is_ragged = false;
  try {
    values = read(*rows.schema.dictionary, entries, 0, size, rows.depth + 1);
  } catch (const Refusal& refusal) {
    // If the fault is in a list that is used, reading those lists raises it again.
    if (refusal.type != PyExc_ValueError || !entries || !is_plain_list(*rows.schema.dictionary))
      throw;
    is_ragged = true;
  }
  const bool has_nulls = std::exchange(nulls_, before) > before;
  if (!key.empty() && !guessed_)
    dictionaries_[std::move(key)] = {values.clone(), has_nulls, is_ragged};
  guessed_ |= guessed_before;
  return {std::move(values), has_nulls, is_ragged};
}

// A filtered column keeps its whole dictionary, whose other lists may have any length.
ArrowColumn::Dictionary ArrowColumn::read_used_lists(const Rows& rows, const Uses& uses) {
  const ArrowArray* entries = rows.chunk->dictionary;
  if (rows.depth + 1 >= kMaxDims - 1) malformed("it is nested too deeply");
  const int64_t before = nulls_;
  Block values =
      read_list({*rows.schema.dictionary, entries, 0, entries->length, rows.depth + 1}, &uses);
  return {std::move(values), std::exchange(nulls_, before) > before || entries->null_count != 0};
}

Block ArrowColumn::read_dictionary(const Rows& rows) {
  ArrowSchema plain = rows.schema;
  plain.dictionary = nullptr;
  plain.metadata = nullptr;
  if (std::strlen(plain.format) != 1 || !std::strchr("cCsSiIlL", plain.format[0]))
    malformed("its dictionary indices are no integers");
  const Block codes = read(plain, rows.chunk, rows.start, rows.length, rows.depth);
  const Validity validity = codes.encoding ? codes.encoding->validity : Validity();
  const Indices indices{(codes.encoding ? codes.encoding->values : codes).view.data,
                        codes.view.dtype};

  if (rows.chunk && !rows.chunk->dictionary) malformed("its dictionary is missing");
  const ArrowArray* entries = rows.chunk ? rows.chunk->dictionary : nullptr;
  const int64_t size = entries ? entries->length : 0;
  Dictionary dictionary = read_entries(rows, entries);
  if (!all_below(indices, validity, rows.length, size))
    malformed("a dictionary index is out of range");
  if (dictionary.is_ragged) dictionary = read_used_lists(rows, {indices, validity, rows.length});
  // An entry that is null counts as often as it is used.
  if (dictionary.has_nulls) {
    std::vector<int64_t> known(std::min(size, rows.length), -1);
    for (int64_t row = 0; row < rows.length; ++row) {
      if (validity.is_null(row)) continue;
      const int64_t index = indices[row];
      int64_t unkept = -1;
      int64_t& found = static_cast<size_t>(index) < known.size() ? known[index] : unkept;
      if (found < 0) found = nulls_in(*rows.schema.dictionary, entries, index, 1, rows.depth + 1);
      nulls_ += found;
    }
  }
  Block block = encode(Encoding::Gather, std::move(dictionary.values), rows.length);
  block.encoding->indices = indices;
  block.encoding->validity = validity;
  return block;
}

Block ArrowColumn::read_runs(const Rows& rows) {
  expect_children(rows.schema, 2, "run-end encoding needs two children");
  enter(rows.chunk, rows.start, rows.length, 0, 2);
  const ArrowSchema& items = *rows.schema.children[1];
  if (rows.length == 0) return read(items, rows.child(1), 0, 0, rows.depth + 1);

  const int64_t runs = rows.child(0)->length;
  const Block all = read(*rows.schema.children[0], rows.child(0), 0, runs, rows.depth + 1);
  if (all.encoding || all.view.shape.size() != 1 || !c10::isIntegralType(all.view.dtype, false))
    malformed("its run ends are no plain integers");
  const Indices ends{all.view.data, all.view.dtype};
  const int64_t begin = rows.first(), end = begin + rows.length;
  const int64_t first = ends.first_above(begin, runs);
  int64_t last = first;
  for (int64_t reached = begin; reached < end; reached = ends[last++]) {
    if (last == runs || ends[last] <= reached) malformed("its run ends do not rise to its length");
  }

  const int64_t before = nulls_;
  Block values = read(items, rows.child(1), first, last - first, rows.depth + 1);
  const bool has_nulls = std::exchange(nulls_, before) > before;
  for (int64_t run = first, reached = begin; has_nulls && run < last; reached = ends[run++]) {
    if (nulls_in(items, rows.child(1), run, 1, rows.depth + 1) > 0)
      nulls_ += std::min(ends[run], end) - reached;
  }
  Block block = encode(Encoding::Runs, std::move(values), rows.length);
  block.encoding->first = begin;
  block.encoding->indices = {ends.data + first * item_size(ends.dtype), ends.dtype};
  return block;
}

}  // namespace tc
