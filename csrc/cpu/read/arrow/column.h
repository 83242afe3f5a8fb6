// One Arrow column as blocks. arrow_column.cpp reads numbers, arrow_nested.cpp the types that have
// children, and arrow_extensions.cpp the extension types.
#pragma once

#include "cpu/core/arrow_abi.h"
#include "cpu/read/parts.h"

#include <map>
#include <optional>

namespace tc {

// What becomes of the types that torch lacks. By default they are refused.
struct ArrowOptions {
  std::optional<ScalarType> dtype;  // the result's, which decimals and wide integers are read for
  bool by_column = false;  // for columns(), where those have a dtype of their own and nulls a fill
  int64_t time_unit = 0;   // in nanoseconds
};

// The dtype of a format of plain numbers or bools, or Undefined.
ScalarType primitive_dtype(std::string_view format);

// The size of one value of such a format, or of one of decimals or times. Else 0.
int64_t value_bits(std::string_view format);

class ArrowColumn {
 public:
  // `what` names the column in errors.
  explicit ArrowColumn(std::string what) : what_(std::move(what)) {}

  // The column `name` of `origin`, or with no name all of it. Both must outlive the reader.
  ArrowColumn(PyObject* origin, const char* name, const ArrowOptions& options)
      : origin_(origin), name_(name), options_(options) {}

  // Rows [start, start + length) of a chunk. The block has no owner.
  // With no chunk, the block is empty and tells the dtype and the shape of a row.
  Block read(const ArrowSchema& schema, const ArrowArray* chunk, int64_t start, int64_t length,
             int depth = 0);

  // As read(), for the items of lists that begin at `starts`, counted from `start`. A null that
  // lies between those lists does not count.
  Block read_items(const ArrowSchema& schema, const ArrowArray* chunk, int64_t start,
                   int64_t length, IntArrayRef starts, IntArrayRef lengths);

  // Checks the fields that every array has, and counts the nulls among those rows.
  void enter(const ArrowArray* chunk, int64_t start, int64_t length, int64_t buffers,
             int64_t children);

  // As enter(), and tells where the nulls are.
  Validity enter_nullable(const ArrowArray* chunk, int64_t start, int64_t length, int64_t buffers,
                          int64_t children);

  // Has the block's rows that are null decoded as the fill value.
  void cover_nulls(Block& block, Validity validity) const;

  // Nulls are counted over all chunks, so that the error can give their number.
  int64_t nulls() const { return nulls_; }
  void refuse_nulls() const;

  // Whether a chunk had only null lists, before any chunk had told how long a list is. Reading it
  // again gives it the length that later chunks have told.
  bool guessed_a_length() const { return guessed_; }

  std::string what() const;
  [[noreturn]] void malformed(const char* fault) const;

 private:
  // The arguments of read().
  struct Rows {
    const ArrowSchema& schema;
    const ArrowArray* chunk;
    int64_t start, length;
    int depth;

    int64_t first() const { return chunk->offset + start; }
    const ArrowArray* child(int i) const { return chunk ? chunk->children[i] : nullptr; }
  };

  // A tensor column's metadata, which is parsed once for all chunks.
  struct TensorType {
    const char* metadata = nullptr;
    Dims shape, permutation;  // a length that varies is -1
  };

  // A dictionary that has been read. Many chunks may share a large one.
  struct Dictionary {
    Block values;
    bool has_nulls;
    bool is_ragged = false;  // it has no `values` then, since they depend on the entries in use
  };

  // The entries of a dictionary that the rows of a chunk point to.
  struct Uses {
    Indices indices;
    Validity validity;
    int64_t rows;
  };

  Block read_storage(const Rows& rows);
  Block read_numbers(const Rows& rows, ScalarType dtype, Validity& validity);
  Block read_decimals(const Rows& rows, DecimalFormat format, bool integers, Validity& validity);
  Block read_times(const Rows& rows, ScalarType stored, int64_t unit, Validity& validity);
  Block read_scalars(const Rows& rows);
  [[noreturn]] void refuse_type(std::string_view format) const;

  Block read_fixed_list(const Rows& rows);
  Block read_list(const Rows& rows, const Uses* uses = nullptr);
  Block read_scattered_lists(const Rows& rows, Indices offsets, Indices sizes, Validity validity,
                             const Uses* uses);
  Block read_dictionary(const Rows& rows);
  Dictionary read_entries(const Rows& rows, const ArrowArray* entries);
  Dictionary read_used_lists(const Rows& rows, const Uses& uses);
  Block read_runs(const Rows& rows);
  void expect_children(const ArrowSchema& schema, int64_t count, const char* fault) const;
  void split_rows(ForeignView& view, int64_t lists, int64_t length) const;
  int64_t& list_length(int depth);
  int64_t nulls_in(const ArrowSchema& schema, const ArrowArray* chunk, int64_t start,
                   int64_t length, int depth);

  Block read_extension(const Rows& rows, std::string_view name);
  Block read_shaped_rows(const Rows& rows, IntArrayRef permutation);
  const TensorType& tensor_type(const ArrowSchema& schema);
  void shape_as_tensor(ForeignView& view, IntArrayRef shape, IntArrayRef permutation) const;

  // A block of `length` rows like those of `values`, which its encoding takes over.
  Block encode(Encoding::Kind kind, Block values, int64_t length) const;

  std::string what_;
  PyObject* origin_ = nullptr;
  const char* name_ = nullptr;
  ArrowOptions options_;
  int64_t nulls_ = 0;
  Dims list_lengths_;  // by depth, as last seen, or -1
  bool guessed_ = false;
  TensorType tensor_type_;
  std::map<std::vector<intptr_t>, Dictionary> dictionaries_;  // by where their values lie
};

}  // namespace tc
