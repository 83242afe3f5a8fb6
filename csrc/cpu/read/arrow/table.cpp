#include "cpu/read/arrow/table.h"

#include "cpu/core/error.h"
#include "cpu/read/readers.h"
#include "cpu/read/table.h"

namespace tc {
namespace {

// `read_chunk` takes a chunk and its number. `null_rows` are those of the table around the column.
template <class ReadChunk>
ColumnBlocks read_blocks(ArrowColumn& reader, const ArrowSchema& schema, const ArrowChunks& chunks,
                         bool takes_nulls, int64_t null_rows, ReadChunk read_chunk) {
  ColumnBlocks column;
  std::vector<Block>& blocks = column.blocks;
  blocks.reserve(chunks.arrays.size());
  const auto read_all = [&] {
    blocks.clear();
    size_t number = 0;
    for (const ArrowArray& chunk : chunks.arrays) {
      blocks.push_back(read_chunk(chunk, number++));
      if (chunk.length == 0) blocks.pop_back();
    }
  };
  read_all();
  if (!takes_nulls) reader.refuse_nulls();
  // The fields of a null record are usually null too.
  column.nulls = std::max(reader.nulls(), null_rows);
  if (reader.guessed_a_length()) read_all();
  if (blocks.empty()) blocks.push_back(reader.read(schema, nullptr, 0, 0));
  const IntArrayRef first = blocks[0].view.shape;
  for (const Block& block : blocks) {
    const IntArrayRef shape = block.view.shape;
    if (shape.slice(1) == first.slice(1)) continue;
    refuse(PyExc_ValueError, "ragged input: ", reader.what(), " has chunks of shapes ",
           tuple_text(first), " and ", tuple_text(shape), Remedy::Pad, "pad() takes such a column");
  }
  return column;
}

}  // namespace

bool has_columns(const ArrowSchema& schema) {
  return schema.format && std::string_view(schema.format) == "+s";
}

const char* column_name(PyObject* origin, const ArrowSchema& schema, int64_t column) {
  if (!schema.children || !schema.children[column])
    ArrowColumn(origin, nullptr, {}).malformed("a column is missing");
  const char* name = schema.children[column]->name;
  return name ? name : "";
}

void check_column_type(PyObject* origin, const ArrowSchema& schema, int64_t column,
                       const ArrowOptions& options) {
  ArrowColumn reader(origin, column < 0 ? nullptr : column_name(origin, schema, column), options);
  reader.read(column < 0 ? schema : *schema.children[column], nullptr, 0, 0);
}

ArrowTable::ArrowTable(PyObject* origin, const ArrowChunks& chunks, const ArrowOptions& options)
    : origin_(origin), chunks_(chunks), options_(options) {
  ArrowColumn reader(origin, nullptr, options);
  if (chunks.schema.n_children < 0) reader.malformed("n_children is negative");
  for (const ArrowArray& chunk : chunks.arrays) {
    validities_.push_back(
        reader.enter_nullable(&chunk, 0, chunk.length, 1, chunks.schema.n_children));
    if (__builtin_add_overflow(rows_, chunk.length, &rows_))
      reader.malformed("its length overflows");
  }
  if (!options.by_column) reader.refuse_nulls();
  null_rows_ = reader.nulls();
}

ColumnBlocks ArrowTable::read_column(int64_t column) const {
  ArrowColumn reader(origin_, column_name(origin_, chunks_.schema, column), options_);
  const ArrowSchema& schema = *chunks_.schema.children[column];
  return read_blocks(reader, schema, chunks_, options_.by_column, null_rows_,
                     [&](const ArrowArray& chunk, size_t number) {
                       Block block =
                           reader.read(schema, chunk.children[column], chunk.offset, chunk.length);
                       reader.cover_nulls(block, validities_[number]);
                       return block;
                     });
}

ColumnBlocks read_only_column(PyObject* origin, const ArrowChunks& chunks,
                              const ArrowOptions& options) {
  ArrowColumn reader(origin, nullptr, options);
  return read_blocks(reader, chunks.schema, chunks, options.by_column, 0,
                     [&](const ArrowArray& chunk, size_t) {
                       return reader.read(chunks.schema, &chunk, 0, chunk.length);
                     });
}

void describe_column(Source& source, std::vector<Block> blocks, Owner owner) {
  ForeignView& view = source.view;
  if (blocks.size() == 1 && (!blocks[0].encoding || blocks[0].view.empty())) {
    view = std::move(blocks[0].view);
    view.readonly = true;
    view.owner = std::move(owner);
    finish_view(source, name_of(Protocol::ArrowArray));
    return;
  }
  view.dtype = blocks[0].view.dtype;
  view.shape = blocks[0].view.shape;
  view.shape[0] = 0;
  for (const Block& block : blocks) {
    if (__builtin_add_overflow(view.shape[0], block.view.shape[0], &view.shape[0]))
      ArrowColumn(source.origin.get(), nullptr, {}).malformed("its length overflows");
  }
  auto parts = std::make_unique<Parts>();
  parts->columns.push_back(std::move(blocks));
  parts->owner = std::move(owner);
  describe_parts(source, std::move(parts));
}

}  // namespace tc
