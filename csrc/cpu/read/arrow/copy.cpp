#include "cpu/read/arrow/copy.h"

#include "cpu/read/arrow/column.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <unordered_map>
#include <utility>

namespace tc {
namespace {

// Rows of an array, in the order that the copy gets them. They do not count the array's offset.
class Selection {
 public:
  struct Stretch {
    int64_t start, length;
  };

  Selection() = default;
  Selection(int64_t start, int64_t length) { add(start, length); }

  // Neither argument is negative. A sum that overflows stays out of any array's range.
  void add(int64_t start, int64_t length) {
    if (length == 0) return;
    rows_ = sum(rows_, length);
    first_ = std::min(first_, start);
    end_ = std::max(end_, sum(start, length));
    if (!stretches_.empty() && start - stretches_.back().start == stretches_.back().length) {
      stretches_.back().length = sum(stretches_.back().length, length);
    } else {
      stretches_.push_back({start, length});
    }
  }

  int64_t rows() const { return rows_; }
  int64_t first() const { return std::min(first_, end_); }
  Selection without_gaps() const { return {first(), end_ - first()}; }
  auto begin() const { return stretches_.begin(); }
  auto end() const { return stretches_.end(); }

  // Calls `visit` with each row's position in the array's buffers, and in the copy.
  template <class Visit>
  void for_each(const ArrowArray& array, Visit visit) const {
    int64_t copied = 0;
    for (const auto [start, length] : stretches_) {
      for (int64_t i = 0; i < length; ++i) visit(array.offset + start + i, copied++);
    }
  }

 private:
  static int64_t sum(int64_t a, int64_t b) {
    return __builtin_add_overflow(a, b, &a) ? std::numeric_limits<int64_t>::max() : a;
  }

  c10::SmallVector<Stretch, 1> stretches_;
  int64_t rows_ = 0, first_ = std::numeric_limits<int64_t>::max(), end_ = 0;
};

// What a copy points to. columns() moves a table's children out, so each has its own.
struct CopyData {
  std::unique_ptr<char[]> memory[3];
  const void* buffers[3] = {};
  std::unique_ptr<AutoRelease<ArrowArray>[]> arrays;  // the children, or the dictionary
  std::vector<ArrowArray*> children;
};

// Copies some rows of one array. The copy has the offset 0.
class ArrayCopier {
 public:
  ArrayCopier(ArrowColumn& reader, const ArrowSchema& schema, const ArrowArray& from,
              const Selection& rows, ArrowArray& to, int depth)
      : reader_(reader), schema_(schema), from_(from), rows_(rows), to_(to), depth_(depth) {
    to.length = rows.rows();
    to.buffers = data_->buffers;
    to.private_data = data_;
    to.release = [](ArrowArray* self) {
      delete static_cast<CopyData*>(self->private_data);
      self->release = nullptr;
    };
  }

  void copy(const Dims* columns = nullptr) {
    if (!schema_.format || depth_ >= kMaxDims || schema_.n_children < 0) return;
    for (int64_t i = 0; i < schema_.n_children; ++i) {
      if (!schema_.children || !schema_.children[i]) return;
    }
    const std::string_view format = schema_.format;
    if (schema_.dictionary) return copy_dictionary(primitive_dtype(format));
    if (const int64_t bits = value_bits(format)) return copy_values(bits);
    if (format == "+s") return copy_fields(columns);
    if (format == "+r" && schema_.n_children == 2) return copy_runs();
    if (schema_.n_children != 1) return;
    if (format.starts_with("+w:")) return copy_fixed_lists(format.substr(3));
    const ScalarType offsets = format.ends_with('l') ? ScalarType::Int : ScalarType::Long;
    if (format == "+l" || format == "+L") return copy_lists(offsets);
    if (format == "+vl" || format == "+vL") return copy_views(offsets);
  }

 private:
  // Checks the array's fields, and copies its validity.
  void enter(int64_t buffers, int64_t children) {
    const int64_t before = reader_.nulls();
    reader_.enter(&from_, 0, 0, buffers, children);
    for (const auto [start, length] : rows_)
      reader_.enter(&from_, start, length, buffers, children);
    to_.n_buffers = buffers;
    to_.null_count = reader_.nulls() - before;
    if (to_.null_count > 0) copy_bits(0);
    data_->arrays = std::make_unique<AutoRelease<ArrowArray>[]>(children + !!schema_.dictionary);
    for (int64_t i = 0; i < children; ++i) data_->children.push_back(&data_->arrays[i]);
    to_.n_children = children;
    to_.children = data_->children.data();
  }

  bool is_null(int64_t copied) const {
    return Validity{static_cast<const uint8_t*>(to_.buffers[0])}.is_null(copied);
  }

  char* allocate(int buffer, int64_t count, int64_t size) {
    if (__builtin_mul_overflow(count, size, &count)) reader_.malformed("its size overflows");
    data_->memory[buffer].reset(new char[count]);
    data_->buffers[buffer] = data_->memory[buffer].get();
    return data_->memory[buffer].get();
  }

  Indices integers(int buffer, ScalarType dtype) const {
    return {static_cast<const char*>(from_.buffers[buffer]), dtype};
  }

  void store(char* buffer, int64_t position, ScalarType dtype, int64_t value) const {
    Indices{buffer, dtype}.visit([&](auto tag) {
      using T = typename decltype(tag)::type;
      if (!std::in_range<T>(value)) reader_.malformed("an offset overflows");
      reinterpret_cast<T*>(buffer)[position] = static_cast<T>(value);
    });
  }

  void copy_bits(int buffer) {
    const int64_t bytes = to_.length / 8 + 1;
    char* dst = static_cast<char*>(std::memset(allocate(buffer, bytes, 1), 0, bytes));
    const Validity bits{static_cast<const uint8_t*>(from_.buffers[buffer])};
    rows_.for_each(from_,
                   [&](int64_t row, int64_t i) { dst[i / 8] |= !bits.is_null(row) << i % 8; });
  }

  void copy_child(int64_t child, const Selection& rows) {
    ArrayCopier(reader_, *schema_.children[child], *from_.children[child], rows,
                data_->arrays[child], depth_ + 1)
        .copy();
  }

  void copy_values(int64_t bits) {
    enter(2, 0);
    if (bits == 1) return copy_bits(1);
    const int64_t size = bits / 8;
    char* dst = allocate(1, to_.length, size);
    for (const auto [start, length] : rows_) {
      const char* src = static_cast<const char*>(from_.buffers[1]) + (from_.offset + start) * size;
      dst = std::copy_n(src, length * size, dst);
    }
  }

  // The rows of a child that has `width` of them for each of this array's.
  Selection child_rows(int64_t width) const {
    Selection rows;
    for (auto [start, length] : rows_) {
      if (__builtin_mul_overflow(from_.offset + start, width, &start) ||
          __builtin_mul_overflow(length, width, &length))
        reader_.malformed("its list size overflows");
      rows.add(start, length);
    }
    return rows;
  }

  void copy_fields(const Dims* columns) {
    enter(1, schema_.n_children);
    const Selection rows = child_rows(1);
    const int64_t count = columns ? std::ssize(*columns) : schema_.n_children;
    for (int64_t i = 0; i < count; ++i) copy_child(columns ? (*columns)[i] : i, rows);
  }

  void copy_fixed_lists(std::string_view size) {
    int64_t width = -1;
    std::from_chars(size.data(), size.data() + size.size(), width);
    if (width < 0) return;
    enter(1, 1);
    copy_child(0, child_rows(width));
  }

  void copy_lists(ScalarType dtype) {
    enter(2, 1);
    const Indices offsets = integers(1, dtype);
    char* dst = allocate(1, to_.length + 1, item_size(dtype));
    Selection items;
    store(dst, 0, dtype, 0);
    rows_.for_each(from_, [&](int64_t row, int64_t i) {
      if (!is_null(i)) {
        const int64_t start = offsets[row], end = offsets[row + 1];
        if (start < 0 || end < start) reader_.malformed("a list has a negative offset or length");
        items.add(start, end - start);
      }
      store(dst, i + 1, dtype, items.rows());
    });
    copy_child(0, items);
  }

  // Writes buffer 1, whose integers point to `length(row)` items each, and returns the items to
  // copy. Those are all from the first that is used to the last, or else only each row's own.
  template <class Length>
  Selection copy_pointers(ScalarType dtype, Length length) {
    const Indices starts = integers(1, dtype);
    Selection used;
    rows_.for_each(from_, [&](int64_t row, int64_t i) {
      if (is_null(i)) return;
      if (starts[row] < 0 || length(row) < 0) reader_.malformed("an index is out of range");
      used.add(starts[row], length(row));
    });
    const bool dense = used.without_gaps().rows() <= used.rows();
    char* dst = allocate(1, to_.length, item_size(dtype));
    int64_t next = 0;
    rows_.for_each(from_, [&](int64_t row, int64_t i) {
      const int64_t count = is_null(i) ? 0 : length(row);
      store(dst, i, dtype, count == 0 ? 0 : dense ? starts[row] - used.first() : next);
      if (!dense) next += count;
    });
    return dense ? used.without_gaps() : used;
  }

  void copy_views(ScalarType dtype) {
    enter(3, 1);
    const Indices sizes = integers(2, dtype);
    char* dst = allocate(2, to_.length, item_size(dtype));
    rows_.for_each(from_, [&](int64_t row, int64_t i) { store(dst, i, dtype, sizes[row]); });
    copy_child(0, copy_pointers(dtype, [&](int64_t row) { return sizes[row]; }));
  }

  void copy_dictionary(ScalarType dtype) {
    if (!c10::isIntegralType(dtype, false)) return;
    enter(2, 0);
    if (!from_.dictionary) reader_.malformed("its dictionary is missing");
    const Selection entries = copy_pointers(dtype, [](int64_t) { return 1; });
    to_.dictionary = &data_->arrays[0];
    ArrayCopier(reader_, *schema_.dictionary, *from_.dictionary, entries, *to_.dictionary,
                depth_ + 1)
        .copy();
  }

  void copy_runs() {
    enter(0, 2);
    const ArrowSchema& type = *schema_.children[0];
    const ScalarType dtype = primitive_dtype(type.format ? type.format : "");
    if (type.dictionary || !c10::isIntegralType(dtype, false))
      reader_.malformed("its run ends are no plain integers");
    const int64_t count = from_.children[0]->length;
    const Indices ends{reader_.read(type, from_.children[0], 0, count).view.data, dtype};
    if (count > 0 && !ends.data) reader_.malformed("its run ends are no plain integers");
    Selection runs;
    std::vector<int64_t> new_ends;
    for (const auto [start, length] : rows_) {
      const int64_t begin = from_.offset + start, end = begin + length;
      const int64_t before = new_ends.empty() ? 0 : new_ends.back();
      int64_t run = ends.first_above(begin, count);
      for (int64_t reached = begin; reached < end; reached = ends[run++]) {
        if (run == count || ends[run] <= reached)
          reader_.malformed("its run ends do not rise to its length");
        runs.add(run, 1);
        new_ends.push_back(before + std::min(ends[run], end) - begin);
      }
    }
    copy_child(0, runs);
    char* dst = static_cast<CopyData*>(data_->arrays[0].private_data)->memory[1].get();
    for (size_t i = 0; i < new_ends.size(); ++i) store(dst, i, dtype, new_ends[i]);
    copy_child(1, runs);
  }

  ArrowColumn& reader_;
  const ArrowSchema& schema_;
  const ArrowArray& from_;
  const Selection& rows_;
  ArrowArray& to_;
  const int depth_;
  CopyData* const data_ = new CopyData;  // `to_` owns it
};

// From the address of a buffer to the chunk that last had a slice of it, and that slice's offset.
// The slices of a buffer that is only cut into chunks have rising offsets.
using Slices = std::unordered_map<const void*, std::pair<const ArrowArray*, int64_t>>;

bool reuses(const ArrowArray* array, const ArrowArray& chunk, int depth, Slices& seen) {
  if (!array || array->length <= 0 || depth >= kMaxDims) return false;
  if (array->n_buffers > 1 && array->buffers) {
    const auto [slice, is_new] = seen.try_emplace(array->buffers[1], &chunk, array->offset);
    const auto [earlier, offset] = std::exchange(slice->second, {&chunk, array->offset});
    if (!is_new && earlier != &chunk && array->offset <= offset) return true;
  }
  for (int64_t i = 0; array->children && i < array->n_children; ++i) {
    if (reuses(array->children[i], chunk, depth + 1, seen)) return true;
  }
  return false;
}

}  // namespace

void copy_chunk(PyObject* origin, const ArrowSchema& schema, AutoRelease<ArrowArray>& chunk,
                const Dims* columns) {
  ArrowColumn reader(origin, nullptr, {});
  if (chunk.length < 0) reader.malformed("its length is out of range");
  AutoRelease<ArrowArray> original;
  original.take(chunk);
  static_cast<ArrowArray&>(chunk) = {};
  const Selection rows(0, original.length);
  ArrayCopier(reader, schema, original, rows, chunk, 0).copy(columns);
}

bool reuse_a_buffer(const ArrowChunks& chunks) {
  Slices seen;
  return chunks.arrays.size() > 1 &&
         std::any_of(chunks.arrays.begin(), chunks.arrays.end(),
                     [&](const ArrowArray& chunk) { return reuses(&chunk, chunk, 0, seen); });
}

}  // namespace tc
