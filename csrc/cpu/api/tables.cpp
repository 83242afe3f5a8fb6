// What columns() builds on: the columns of an Arrow table, each converted on its own.
#include "cpu/api/convert.h"
#include "cpu/api/functions.h"
#include "cpu/api/options.h"
#include "cpu/classify/classify.h"
#include "cpu/compat/numpy.h"
#include "cpu/copy/fit.h"
#include "cpu/materialize/load.h"
#include "cpu/read/arrow/table.h"

namespace tc {
namespace {

// The names of all columns, and the numbers of those that are wanted.
struct Choice {
  Ref names;
  Dims numbers;
};

Choice choose_columns(PyObject* origin, const ArrowSchema& schema, PyObject* choose,
                      const ArrowOptions& options) {
  if (!has_columns(schema)) {
    refuse(PyExc_TypeError, "columns() takes a table, but this ", type_name(origin),
           " is one column; convert it with as_tensor()");
  }
  Ref names = checked(PyList_New(0));
  for (int64_t i = 0; i < schema.n_children; ++i) {
    const Ref name = checked(PyUnicode_FromString(column_name(origin, schema, i)));
    checked(PyList_Append(names.get(), name.get()));
  }
  const Ref chosen = iterate(call(choose, {names.get()}).get());
  Choice choice{checked(PyList_AsTuple(names.get())), {}};
  while (const Ref item = next_item(chosen.get())) {
    const int64_t number = *parse_integer(item.get(), "a column's number");
    TORCH_CHECK_INDEX(number >= 0 && number < schema.n_children, "no column has number ", number);
    check_column_type(origin, schema, number, options);
    choice.numbers.push_back(number);
  }
  return choice;
}

void fill_nulls(ColumnBlocks& column, PyObject* name, PyObject* fill) {
  const ScalarType dtype = column.blocks[0].view.dtype;
  const Ref value = call(fill, {name, reinterpret_cast<PyObject*>(to_numpy_dtype(dtype)),
                                checked(PyLong_FromLongLong(column.nulls)).get()});
  Source scalar(value.get());
  read(scalar, {});
  TORCH_CHECK_TYPE(
      scalar.form == Form::View && scalar.view.dtype == dtype && scalar.view.shape.empty(),
      "a fill value must be an array of no axes and the column's dtype");
  for (Block& block : column.blocks) {
    for (Encoding* level = block.encoding.get(); level; level = level->values.encoding.get())
      std::memcpy(level->fill, scalar.view.data, item_size(dtype));
  }
}

// A table's stream cuts every column wherever one of them has a new chunk. This mends those that
// were in one piece, so that they can be shared.
void mend_cuts(std::vector<Block>& blocks) {
  const ForeignView& first = blocks[0].view;
  int64_t rows = 0;
  for (const Block& block : blocks) {
    const ForeignView& view = block.view;
    if (block.encoding || view.empty() || view.strides != first.strides ||
        view.data != first.data + rows * first.strides[0])
      return;
    rows += view.shape[0];
  }
  blocks.resize(1);
  blocks[0].view.shape[0] = rows;
}

// Moves a column out of the table, so that its tensor does not keep the other columns alive.
Owner take_column(ArrowChunks& chunks, int64_t number) {
  auto taken = std::make_unique<std::vector<AutoRelease<ArrowArray>>>(chunks.arrays.size());
  auto next = taken->begin();
  for (ArrowArray& chunk : chunks.arrays) next++->take(*chunk.children[number]);
  return Owner::of(std::move(taken));
}

Ref arrow_columns(PyObject*, Call call) {
  static const Signature<6> signature(
      "columns", 5, 6, {"table", "origin", "choose", "fill", "time_unit", option::device});
  Request request;
  const auto given = signature.parse(call, request);
  PyObject *table = given[0], *origin = given[1], *choose = given[2], *fill = given[3];
  ArrowOptions options;
  options.by_column = true;
  options.time_unit = std::max<int64_t>(*parse_integer(given[4], "time_unit"), 0);

  Choice choice;
  const auto check = [&](const ArrowSchema& schema) {
    choice = choose_columns(origin, schema, choose, options);
  };
  const Source whole(origin);
  std::unique_ptr<ArrowChunks> chunks;
  if (const Ref method = ask_for(table, Protocol::ArrowArray)) {
    chunks = take_arrow_array(whole, method.get());
    check(chunks->schema);
  } else {
    chunks = take_arrow_stream(whole, table, get_attr(table, TC_NAME("__arrow_c_stream__")).get(),
                               check, &choice.numbers);
  }

  // Every refusal comes before the first copy.
  const ArrowTable reader(origin, *chunks, options);
  std::vector<ColumnBlocks> columns;
  for (const int64_t number : choice.numbers) {
    ColumnBlocks& column = columns.emplace_back(reader.read_column(number));
    if (column.nulls > 0) fill_nulls(column, PyTuple_GET_ITEM(choice.names.get(), number), fill);
    mend_cuts(column.blocks);
  }
  Ref result = checked(PyDict_New());
  for (size_t i = 0; i < columns.size(); ++i) {
    const int64_t number = choice.numbers[i];
    Source source(origin);
    describe_column(source, std::move(columns[i].blocks), take_column(*chunks, number));
    checked(PyDict_SetItem(result.get(), PyTuple_GET_ITEM(choice.names.get(), number),
                           convert(source, request).get()));
  }
  return result;
}

Ref may_have_rounded(PyObject*, Call call) {
  static const Signature<1> signature("may_have_rounded", 1, 1, {"joined"});
  PyObject* joined = signature.parse(call)[0];
  TORCH_CHECK_TYPE(PyArray_Check(joined), "the joined columns must be an ndarray");
  PyArrayObject* array = as_ndarray(joined);
  const bool may = PyArray_TYPE(array) == NPY_DOUBLE &&
                   (!PyArray_ISONESEGMENT(array) || !PyArray_ISBEHAVED_RO(array) ||
                    any_beyond_exact_integers(static_cast<const double*>(PyArray_DATA(array)),
                                              PyArray_SIZE(array)));
  return Ref::borrow(may ? Py_True : Py_False);
}

Ref library_of(PyObject*, Call call) {
  static const Signature<1> signature("library_of", 1, 1, {"x"});
  return Ref::borrow(record_of(*classify(signature.parse(call)[0]).library));
}

Ref library_of_type(PyObject*, Call call) {
  static const Signature<1> signature("library_of_type", 1, 1, {"cls"});
  PyObject* cls = signature.parse(call)[0];
  TORCH_CHECK_TYPE(PyType_Check(cls), "cls must be a class");
  return Ref::borrow(record_of(*classify(reinterpret_cast<PyTypeObject*>(cls)).library));
}

}  // namespace

PyMethodDef* table_functions() {
  static PyMethodDef table[] = {
      method<arrow_columns>(
          "arrow_columns",
          "A dict of an Arrow table's columns. Errors name `origin`. choose(names) gives the "
          "distinct numbers of the wanted ones, and fill(name, dtype, count) the value for a "
          "column's nulls. `time_unit` is in nanoseconds, and 0 refuses times."),
      method<may_have_rounded>(
          "may_have_rounded",
          "Whether an ndarray has doubles so large that they may be rounded integers."),
      method<library_of>("library_of", "The record of the object's library, or NO_QUIRKS."),
      method<library_of_type>("library_of_type", "What library_of() gives for its instances."),
      {}};
  return table;
}

}  // namespace tc
