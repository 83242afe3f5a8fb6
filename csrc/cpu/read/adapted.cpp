// Reads a library's object through the `adapt` function of its Library.
#include "cpu/compat/numpy.h"
#include "cpu/compat/torch_python.h"
#include "cpu/read/readers.h"

namespace tc {
namespace {

// The value may need an adapter of its own.
void read_value(Source& source, PyObject* value, const ReadOptions& options) {
  Source inner(value);
  read(inner, options);
  source.form = inner.form;
  source.fresh |= inner.fresh;
  if (inner.unit) source.unit = std::move(inner.unit);
  source.view = std::move(inner.view);
  source.parts = std::move(inner.parts);
  source.checked = inner.checked;
  source.of_objects = inner.of_objects;
  source.refilled_chunks = inner.refilled_chunks;
  source.replacement = Ref::borrow(inner.object());
}

// A record's `shape` and its NumPy `dtype`.
void read_description(Source& source, PyObject* record) {
  ForeignView& view = source.view;
  const Ref dtype = get_attr(record, TC_NAME("dtype"));
  auto* descr = reinterpret_cast<PyArray_Descr*>(dtype.get());
  view.dtype = from_numpy_dtype(descr, source.origin.get());
  view.swapped = is_foreign_order(descr->byteorder);
  const std::optional<Dims> shape = sizes_of(get_attr(record, TC_NAME("shape")).get());
  if (!shape || shape->size() > kMaxDims || !size_fits(*shape, item_size(view.dtype))) {
    refuse(PyExc_MemoryError, "the shape of this ", source.name(), " is beyond any memory", kRemedy,
           "convert it in parts");
  }
  view.shape = *shape;
  view.strides = c_strides(view.shape, item_size(view.dtype));
}

// Each row of `array` is a column of the table, and `places` says which.
void read_columns(Source& source, PyObject* array, PyObject* places) {
  const Dims& shape = source.view.shape;
  const ForeignView block = view_of_ndarray(source, array);
  const ForeignView numbers = view_of_ndarray(source, places);
  if (numbers.dtype != ScalarType::Long || numbers.shape.size() != 1 ||
      block.shape != Dims{numbers.shape[0], shape[0]})
    refuse_part(source);
  for (int64_t i = 0; i < block.shape[0]; ++i) {
    const auto place = load_at<int64_t>(numbers.data + i * numbers.strides[0], 0);
    if (place < 0 || place >= shape[1]) refuse_part(source);
    source.parts->strips[place] = {block.data + i * block.strides[0], block.strides[1], nullptr,
                                   block.dtype, block.swapped};
  }
}

void read_adapted_table(Source& source, PyObject* table, const ReadOptions& options) {
  const Dims shape = sizes_of(get_attr(table, TC_NAME("shape")).get()).value_or(Dims());
  if (shape.size() != 2) refuse_part(source);
  source.view.shape = shape;
  Ref pairs = checked(PySequence_Tuple(get_attr(table, TC_NAME("columns")).get()));
  source.parts = std::make_unique<Parts>();
  Parts& parts = *source.parts;
  parts.batch_rows.push_back(source.view.shape[0]);
  parts.strips.resize(source.view.shape[1]);
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(pairs.get()); ++i) {
    PyObject* pair = PyTuple_GET_ITEM(pairs.get(), i);
    if (!PyTuple_Check(pair) || PyTuple_GET_SIZE(pair) != 2) refuse_part(source);
    read_columns(source, PyTuple_GET_ITEM(pair, 0), PyTuple_GET_ITEM(pair, 1));
  }
  for (const Strip& strip : parts.strips) {
    if (strip.dtype == ScalarType::Undefined) refuse_part(source);
  }
  parts.owner = Owner(std::move(pairs));
  describe_table(source, std::move(source.parts), shape[0], shape[1], options.dtype);
}

}  // namespace

bool read_adapted(Source& source, const ReadOptions& options, PyObject* adapt) {
  const Ref result =
      call(adapt, {source.object(), options.dtype ? wrap_dtype(*options.dtype) : Py_None});
  if (result.get() == Py_None) return false;
  const auto field = [&](PyObject* name) { return attr_or_null(result.get(), name); };
  // Protocol names are few and interned, so each is kept for good.
  PyObject* protocol = field(TC_NAME("protocol")).release();
  PyUnicode_InternInPlace(&protocol);
  source.protocol = utf8(protocol);
  source.fresh = field(TC_NAME("fresh")).get() == Py_True;

  if (const Ref value = field(TC_NAME("value"))) {
    read_value(source, value.get(), options);
  } else if (const Ref table = field(TC_NAME("table"))) {
    read_adapted_table(source, table.get(), options);
  } else if (Ref lazy = field(TC_NAME("lazy"))) {
    read_description(source, lazy.get());
    source.replacement = std::move(lazy);
    source.fresh = true;
    source.form = Form::Lazy;
  } else {
    const Ref error = get_attr(result.get(), TC_NAME("refusal"));
    std::optional<Refusal> refusal = refusal_in(error.get());
    auto* type = reinterpret_cast<PyObject*>(Py_TYPE(error.get()));
    if (PyType_HasFeature(Py_TYPE(error.get()), Py_TPFLAGS_HEAPTYPE)) {
      // It comes from the user's code. Such a class may take other arguments than a message.
      PyErr_SetObject(type, error.get());
      throw PythonError{};
    }
    if (!refusal) refuse(type, utf8(checked(PyObject_Str(error.get())).get()));
    refusal->name_root("data");  // its paths lie within one column, wherever the table lies
    throw *refusal;
  }
  return true;
}

ForeignView view_of_ndarray(const Source& source, PyObject* array) {
  Source piece(source.origin.get());
  if (PyArray_Check(array)) read_ndarray(piece, array);
  if (piece.form != Form::View) {
    refuse(PyExc_TypeError, "a part of this ", source.name(), " is no array of numbers");
  }
  return std::move(piece.view);
}

void refuse_part(const Source& source) {
  refuse(PyExc_ValueError, "a part of this ", source.name(), " does not fit its shape ",
         tuple_text(source.view.shape));
}

}  // namespace tc
