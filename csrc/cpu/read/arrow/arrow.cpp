// Arrow's C data and stream interfaces: arrays, chunks and tables.
#include "cpu/compat/cpython.h"
#include "cpu/read/arrow/table.h"
#include "cpu/read/readers.h"

namespace tc {
namespace {

// All columns are cut at the same rows.
void add_strips(Parts& table, int64_t column, int64_t width, std::vector<Block> blocks) {
  if (column == 0) table.strips.resize(blocks.size() * width);
  bool keep = false;
  for (size_t batch = 0; batch < blocks.size(); ++batch) {
    const Block& block = blocks[batch];
    const ForeignView& view = block.view;
    if (column == 0) table.batch_rows.push_back(view.shape[0]);
    table.strips[batch * width + column] = {view.data, view.strides[0],
                                            block.encoding ? &block : nullptr, view.dtype};
    keep |= block.encoding != nullptr;
  }
  if (keep) table.columns.push_back(std::move(blocks));
}

void read_table(Source& source, std::unique_ptr<ArrowChunks> chunks, const ArrowOptions& options) {
  PyObject* origin = source.origin.get();
  const ArrowTable table(origin, *chunks, options);
  const int64_t width = chunks->schema.n_children;
  auto parts = std::make_unique<Parts>();
  for (int64_t i = 0; i < width; ++i) {
    std::vector<Block> blocks = table.read_column(i).blocks;
    const ForeignView& first = blocks[0].view;
    if (first.shape.size() > 1) {
      // A table of one column of arrays stands for that column.
      if (width == 1)
        return describe_column(source, std::move(blocks), Owner::of(std::move(chunks)));
      refuse(PyExc_TypeError, ArrowColumn(origin, column_name(origin, chunks->schema, i)).what(),
             " holds lists", kRemedy, "convert it on its own, or use columns()");
    }
    add_strips(*parts, i, width, std::move(blocks));
  }
  parts->schema = &chunks->schema;
  parts->owner = Owner::of(std::move(chunks));
  describe_table(source, std::move(parts), table.rows(), width, options.dtype);
}

// Arrow exports both a table and an array of records as a struct. Only the latter is nullable,
// except from libraries whose tables are known by their `columns`.
bool is_table(const Source& source, const ArrowSchema& schema) {
  return has_columns(schema) && extension_of(schema).empty() &&
         (!(schema.flags & kArrowFlagNullable) ||
          optional_attr(source.object(), TC_NAME("columns")));
}

}  // namespace

void check_types(const Source& source, const ArrowSchema& schema, const ArrowOptions& options) {
  PyObject* origin = source.origin.get();
  if (!is_table(source, schema)) return check_column_type(origin, schema, -1, options);
  for (int64_t i = 0; i < schema.n_children; ++i) check_column_type(origin, schema, i, options);
}

void read_chunks(Source& source, std::unique_ptr<ArrowChunks> chunks, const ArrowOptions& options) {
  source.checked = CheckedCast{options.dtype};
  if (is_table(source, chunks->schema)) return read_table(source, std::move(chunks), options);
  std::vector<Block> blocks =
      ArrowTable(source.origin.get(), *chunks, options, false).read_column(-1).blocks;
  describe_column(source, std::move(blocks), Owner::of(std::move(chunks)));
}

bool read_arrow_array(Source& source, const ReadOptions& options) {
  const Ref method = ask_for(source.object(), Protocol::ArrowArray);
  if (!method) return false;
  read_chunks(source, take_arrow_array(source, method.get()), {options.dtype});
  return true;
}

bool read_arrow_stream(Source& source, const ReadOptions& options) {
  const Ref method = ask_for(source.object(), Protocol::ArrowStream);
  if (!method) return false;
  if (!is_one_shot(source.object())) {
    std::unique_ptr<ArrowChunks> chunks = fetch_chunks(source, method.get());
    if (!may_be_refilled(source.object(), *chunks))
      return read_chunks(source, std::move(chunks), {options.dtype}), true;
    check_types(source, chunks->schema, {options.dtype});
    source.refilled_chunks = std::ssize(chunks->arrays);
  }
  source.form = Form::OneShot;
  source.checked = CheckedCast{options.dtype};
  return true;
}

}  // namespace tc
