// Arrow's C data and stream interfaces: arrays, chunks and tables.
#include "cpu/copy/engine.h"
#include "cpu/core/error.h"
#include "cpu/core/numpy.h"
#include "cpu/materialize/materialize.h"
#include "cpu/read/arrow_column.h"
#include "cpu/read/readers.h"

#include <cstring>
#include <deque>
#include <vector>

namespace tc {
namespace {

constexpr char kProtocol[] = "arrow";

struct Chunks {
  arrow::Held<arrow::Schema> schema;
  std::deque<arrow::Held<arrow::Array>> arrays;
};

template <class Struct>
void take(const Source& source, PyObject* capsule, const char* name, arrow::Held<Struct>& out) {
  auto* found = PyCapsule_IsValid(capsule, name)
                    ? static_cast<Struct*>(PyCapsule_GetPointer(capsule, name))
                    : nullptr;
  if (!found || !found->release) {
    refuse(PyExc_ValueError, "the Arrow export of ", type_name(source.origin.get()), " gave ",
           brief_repr(capsule), ", but it must give an unused capsule named ", name);
  }
  static_cast<Struct&>(out) = *found;
  found->release = nullptr;
}

// The views of a column's chunks, whose rows have one shape.
struct Column {
  std::vector<ForeignView> parts;
  int64_t rows = 0;
};

Column read_column(const Chunks& chunks, const std::string& what, int64_t child) {
  ArrowColumn reader(what);
  const arrow::Schema& whole = chunks.schema;
  const arrow::Schema& schema = child < 0 ? whole : *whole.children[child];
  Column column;
  for (const arrow::Array& chunk : chunks.arrays) {
    if (child >= 0) reader.enter(&chunk, 0, chunk.length, 1, chunks.schema.n_children);
    ForeignView part = child < 0
                           ? reader.read(schema, &chunk, 0, chunk.length)
                           : reader.read(schema, chunk.children[child], chunk.offset, chunk.length);
    if (chunk.length == 0) continue;
    if (!column.parts.empty() &&
        IntArrayRef(part.shape).slice(1) != IntArrayRef(column.parts[0].shape).slice(1)) {
      refuse(PyExc_ValueError, "ragged input: ", what, " has chunks of shapes ",
             tuple_text(column.parts[0].shape), " and ", tuple_text(part.shape));
    }
    column.rows += chunk.length;
    column.parts.push_back(std::move(part));
  }
  if (column.parts.empty()) column.parts.push_back(reader.read(schema, nullptr, 0, 0));
  reader.refuse_nulls();
  return column;
}

void write_column(const Column& column, ForeignView& out, char* dst, const Dims& strides) {
  for (const ForeignView& part : column.parts) {
    if (part.empty()) continue;
    copy_on_host(copy_job(part, dst, out.dtype, strides));
    dst += part.shape[0] * strides[0];
  }
}

// NumPy's promotion keeps more than torch's: int64 and float32 make float64.
ScalarType promote_columns(ScalarType a, ScalarType b) {
  const Ref both = checked(
      reinterpret_cast<PyObject*>(PyArray_PromoteTypes(to_numpy_dtype(a), to_numpy_dtype(b))));
  return from_numpy_dtype(reinterpret_cast<PyArray_Descr*>(both.get()), both.get());
}

void read_table(Source& source, const Chunks& chunks, std::optional<ScalarType> target) {
  const std::string owner = "this " + type_name(source.origin.get());
  const arrow::Schema& schema = chunks.schema;
  ForeignView& view = source.view;
  std::vector<Column> columns;
  for (int64_t i = 0; i < schema.n_children; ++i) {
    if (!schema.children || !schema.children[i])
      ArrowColumn(owner).malformed("a column is missing");
    const char* name = schema.children[i]->name;
    const std::string what = text("column '", name ? name : "", "' of ", owner);
    const ForeignView& first = columns.emplace_back(read_column(chunks, what, i)).parts[0];
    if (first.shape.size() > 1)
      refuse(PyExc_TypeError, what, " holds lists; convert it on its own");
    view.dtype = i == 0 ? first.dtype : promote_columns(view.dtype, first.dtype);
  }
  view.dtype = target.value_or(columns.empty() ? ScalarType::Double : view.dtype);
  view.shape = {columns.empty() ? 0 : columns[0].rows, static_cast<int64_t>(columns.size())};
  allocate_view(view);
  for (size_t i = 0; i < columns.size() && !view.empty(); ++i) {
    write_column(columns[i], view, view.data + i * view.strides[1], {view.strides[0]});
  }
}

// A table is exported as a struct that cannot be null. An array of records is one that can.
bool is_table(const Source& source, const arrow::Schema& schema) {
  return schema.format && std::string_view(schema.format) == "+s" &&
         (!(schema.flags & arrow::kNullable) || optional_attr(source.object(), TC_NAME("columns")));
}

void read_chunks(Source& source, std::unique_ptr<Chunks> chunks, const Request& request) {
  // Chunks have to be joined anyway, so that pass also casts.
  const auto target = request.dtype && find_dtype(*request.dtype) ? request.dtype : std::nullopt;
  ForeignView& view = source.view;
  if (is_table(source, chunks->schema)) {
    read_table(source, *chunks, target);
  } else if (Column column = read_column(*chunks, "this " + type_name(source.origin.get()), -1);
             column.parts.size() > 1) {
    view.dtype = target.value_or(column.parts[0].dtype);
    view.shape = column.parts[0].shape;
    view.shape[0] = column.rows;
    allocate_view(view);
    write_column(column, view, view.data, view.strides);
  } else {
    view = std::move(column.parts[0]);
    view.readonly = !view.owner;
    if (!view.owner) view.owner = Owner::of(std::move(chunks));
  }
  finish_view(source, kProtocol);
}

}  // namespace

bool read_arrow_array(Source& source, const Request& request) {
  const Ref method = optional_attr(source.object(), TC_NAME("__arrow_c_array__"));
  if (!method || method.get() == Py_None) return false;
  const Ref pair = call(method.get());
  if (!PyTuple_Check(pair.get()) || PyTuple_GET_SIZE(pair.get()) != 2) {
    refuse(PyExc_ValueError, "__arrow_c_array__ of ", type_name(source.origin.get()), " returned ",
           brief_repr(pair.get()), ", but it must return two capsules");
  }
  auto chunks = std::make_unique<Chunks>();
  take(source, PyTuple_GET_ITEM(pair.get(), 0), "arrow_schema", chunks->schema);
  take(source, PyTuple_GET_ITEM(pair.get(), 1), "arrow_array", chunks->arrays.emplace_back());
  read_chunks(source, std::move(chunks), request);
  return true;
}

bool read_arrow_stream(Source& source, const Request& request) {
  const Ref method = optional_attr(source.object(), TC_NAME("__arrow_c_stream__"));
  if (!method || method.get() == Py_None) return false;
  // A stream without a length can be read only once, so it counts as an iterator.
  if ((request.dry_run || request.copy == Copy::Never) &&
      !optional_attr(source.object(), TC_NAME("__len__"))) {
    source.stand_in = checked(PyObject_GetIter(checked(PyTuple_New(0)).get()));
    source.form = Form::Iterator;
    return true;
  }
  auto chunks = std::make_unique<Chunks>();
  arrow::Held<arrow::Stream> stream;
  take(source, call(method.get()).get(), "arrow_array_stream", stream);
  const auto fetch = [&](auto callback, auto* out) {
    if (!callback) ArrowColumn(type_name(source.origin.get())).malformed("a callback is missing");
    // The producer may wait for threads that need the GIL.
    const int status = (GilRelease(), unless_exiting([&] { return callback(&stream, out); }));
    if (status == 0) return;
    const char* why = stream.get_last_error ? stream.get_last_error(&stream) : nullptr;
    refuse(PyExc_ValueError, "the Arrow stream of ", type_name(source.origin.get()),
           " failed: ", why ? why : std::strerror(status));
  };
  fetch(stream.get_schema, &chunks->schema);
  do {
    check_signals();
    fetch(stream.get_next, &chunks->arrays.emplace_back());
  } while (chunks->arrays.back().release);
  chunks->arrays.pop_back();
  read_chunks(source, std::move(chunks), request);
  return true;
}

}  // namespace tc
