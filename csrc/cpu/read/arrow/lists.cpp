#include "cpu/read/arrow/lists.h"

#include "cpu/classify/classify.h"
#include "cpu/core/error.h"
#include "cpu/read/arrow/table.h"

#include <algorithm>

namespace tc {
namespace {

// A list view has a size for each row. In a list, the next row's offset tells it.
bool is_view(std::string_view format) {
  return format == "+vl" || format == "+vL";
}

// Other extension types give their lists another meaning, such as that of flattened tensors.
bool holds_lists(const ArrowSchema& schema) {
  const std::string_view format = schema.format ? schema.format : "";
  const std::string_view extension = metadata_value(schema.metadata, "ARROW:extension:name");
  return (format == "+l" || format == "+L" || is_view(format)) &&
         (extension.empty() || extension.rfind("datasets.", 0) == 0);
}

// It stands for that column.
bool is_table_of_one_column(const ArrowSchema& schema) {
  return has_columns(schema) && schema.n_children == 1 && schema.children && schema.children[0] &&
         metadata_value(schema.metadata, "ARROW:extension:name").empty();
}

const ArrowSchema& column_of(const ArrowSchema& schema) {
  return is_table_of_one_column(schema) ? *schema.children[0] : schema;
}

// The rows [start, start + length) of a chunk of lists.
struct Slice {
  const ArrowArray& chunk;
  int64_t start, length;
};

struct Span {
  int64_t begin = std::numeric_limits<int64_t>::max(), end = 0;
};

// Fills in the start and the length of each row, and returns the part of the child that they use.
template <class Offset>
Span read_offsets(const ArrowColumn& column, const Slice& slice, bool view, int64_t* starts,
                  int64_t* lengths) {
  const ArrowArray& chunk = slice.chunk;
  if (view && !chunk.buffers[2]) column.malformed("its list sizes are missing");
  const void *offsets = chunk.buffers[1], *sizes = view ? chunk.buffers[2] : nullptr;
  const int64_t first = chunk.offset + slice.start, rows = slice.length;
  Span used;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t start = load_at<Offset>(offsets, first + row);
    int64_t end =
        view ? load_at<Offset>(sizes, first + row) : load_at<Offset>(offsets, first + row + 1);
    if (start < 0 || (view && __builtin_add_overflow(start, end, &end)) || end < start) {
      column.malformed("a list has a negative offset or length");
    }
    starts[row] = start;
    lengths[row] = end - start;
    if (end > start) used = {std::min(used.begin, start), std::max(used.end, end)};
  }
  used.begin = std::min(used.begin, used.end);
  for (int64_t row = 0; used.begin != 0 && row < rows; ++row) starts[row] -= used.begin;
  return used;
}

void read_rows(ArrowLists& lists, ArrowColumn column) {
  const ArrowSchema& schema = column_of(lists.memory->schema);
  if (schema.n_children != 1 || !schema.children || !schema.children[0]) {
    column.malformed("a list needs one child");
  }
  const std::string_view format = schema.format;
  const bool in_table = &schema != &lists.memory->schema;
  std::vector<Slice> slices;
  for (const ArrowArray& chunk : lists.memory->arrays) {
    if (in_table) column.enter(&chunk, 0, chunk.length, 1, 1);
    const Slice slice{in_table ? *chunk.children[0] : chunk, in_table ? chunk.offset : 0,
                      chunk.length};
    column.enter(&slice.chunk, slice.start, slice.length, is_view(format) ? 3 : 2, 1);
    if (slice.length > 0) slices.push_back(slice);
  }
  column.refuse_nulls();
  for (const Slice& slice : slices) {
    const size_t first = lists.lengths.size(), rows = slice.length;
    lists.starts.resize(first + rows);
    lists.lengths.resize(first + rows);
    const auto read = format.back() == 'l' ? read_offsets<int32_t> : read_offsets<int64_t>;
    const Span used =
        read(column, slice, is_view(format), &lists.starts[first], &lists.lengths[first]);
    Block values = column.read_items(*schema.children[0], slice.chunk.children[0], used.begin,
                                     used.end - used.begin, IntArrayRef(lists.starts).slice(first),
                                     IntArrayRef(lists.lengths).slice(first));
    lists.chunks.push_back({std::move(values), first, rows});
  }
  if (lists.chunks.empty()) {
    lists.chunks.push_back({column.read(*schema.children[0], nullptr, 0, 0, 1), 0, 0});
  }
  column.refuse_nulls();
}

}  // namespace

std::optional<ArrowLists> read_arrow_lists(const Source& source, const ReadOptions& options) {
  PyObject* object = source.object();
  const TypeInfo info = classify(object);
  // What offers a strided protocol has rows of one length.
  if (info.has_conversions() || info.declared.has(Protocol::CudaArrayInterface) ||
      info.declared.has(Protocol::ArrayInterface)) {
    return std::nullopt;
  }
  const auto offered = [&](Protocol protocol) {
    return info.possible.has(protocol) ? ask_for(object, protocol) : Ref();
  };
  ArrowLists lists;
  if (const Ref array = offered(Protocol::ArrowArray)) {
    lists.memory = take_arrow_array(source, array.get());
  } else if (const Ref stream = offered(Protocol::ArrowStream)) {
    const bool one_shot = is_one_shot(object);
    lists.memory = take_arrow_stream(source, object, stream.get(), [&](const ArrowSchema& schema) {
      if (!one_shot || holds_lists(column_of(schema))) return;
      refuse(PyExc_TypeError, "this ", type_name(object),
             " is no stream of lists; read it into a table, and pass a column");
    });
  } else {
    return std::nullopt;
  }
  if (!holds_lists(column_of(lists.memory->schema))) return std::nullopt;
  read_rows(lists, ArrowColumn(object, nullptr, {options.dtype}));
  return lists;
}

}  // namespace tc
