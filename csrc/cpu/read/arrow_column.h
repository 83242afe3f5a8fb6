// One Arrow column as a view.
#pragma once

#include "cpu/core/arrow_abi.h"
#include "cpu/core/view.h"

namespace tc {

class ArrowColumn {
 public:
  // `what` names the column in errors.
  explicit ArrowColumn(std::string what) : what_(std::move(what)) {}

  // Rows [start, start + length) of a chunk. The view has an owner only if it had to be decoded.
  // With no chunk, the view is empty and tells the dtype and the shape of a row.
  ForeignView read(const arrow::Schema& schema, const arrow::Array* chunk, int64_t start,
                   int64_t length, int depth = 0);

  // Checks the fields that every array has, and counts the nulls among those rows.
  void enter(const arrow::Array* chunk, int64_t start, int64_t length, int64_t buffers,
             int64_t children);

  // Nulls are counted over all chunks, so that the error can give their number.
  void refuse_nulls() const;

  [[noreturn]] void malformed(const char* fault) const;

 private:
  ForeignView read_storage(const arrow::Schema& schema, const arrow::Array* chunk, int64_t start,
                           int64_t length, int depth);
  ForeignView read_primitive(std::string_view format, const arrow::Array* chunk, int64_t start,
                             int64_t length);
  ForeignView read_list(const arrow::Schema& schema, const arrow::Array* chunk, int64_t start,
                        int64_t length, int depth);
  ForeignView read_dictionary(const arrow::Schema& schema, const arrow::Array* chunk, int64_t start,
                              int64_t length, int depth);
  void shape_as_tensor(ForeignView& view, std::string_view description) const;

  std::string what_;
  int64_t nulls_ = 0;
};

// Gives a view with a shape and a dtype new C-contiguous host memory, which it owns.
void allocate_view(ForeignView& view);

}  // namespace tc
