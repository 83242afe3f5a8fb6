#include "cpu/materialize/checked_cast.h"

#include "cpu/compat/cpython.h"
#include "cpu/copy/cast.h"
#include "cpu/copy/pack.h"
#include "cpu/copy/parallel.h"
#include "cpu/core/error.h"
#include "cpu/materialize/decode.h"

#include <atomic>
#include <cmath>

namespace tc {
namespace {

struct Misfit {
  int64_t row;
  int64_t column;  // its index on the second axis, if there is one
  ScalarType dtype;
  alignas(kLargestItem) char value[kLargestItem];
};

// Goes through a strided view in runs, along the axis whose elements lie closest together.
std::optional<Misfit> search_in_runs(const ForeignView& view, const Fit& fit) {
  const int64_t size = item_size(view.dtype), total = count_elements(view.shape);
  const Dims shape = view.c_contiguous() ? Dims{total} : view.shape;
  const Dims strides = view.c_contiguous() ? Dims{size} : view.strides;
  size_t inner = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool closer = shape[inner] == 1 || std::abs(strides[axis]) < std::abs(strides[inner]);
    if (shape[axis] > 1 && closer) inner = axis;
  }
  const int64_t length = shape[inner], each = at::divup(length, kRunLength);
  const int64_t runs = total / length * each, longest = std::min(length, kRunLength);
  const Packer pack({size, view.swapped ? swap_unit(view.dtype) : 1, strides[inner]}, longest);
  const Dims places = c_strides(shape, 1);
  const int64_t width = view.shape.empty() ? 1 : total / view.shape[0];
  const auto search = [&](int64_t run) -> std::optional<Misfit> {
    const int64_t start = run % each * kRunLength;
    const char* values = view.data;
    int64_t rest = run / each, position = 0;  // in C order
    for (size_t axis = shape.size(); axis-- > 0;) {
      const int64_t index = axis == inner ? start : rest % shape[axis];
      if (axis != inner) rest /= shape[axis];
      values += index * strides[axis];
      position += index * places[axis];
    }
    const int64_t count = std::min(kRunLength, length - start);
    alignas(kLargestItem) char packed[kRunLength * kLargestItem];
    if (!pack.trivial()) pack(std::exchange(values, packed), packed, count);
    const int64_t found = fit.first_misfit(values, count);
    if (found == count) return std::nullopt;
    position += found * places[inner];
    Misfit misfit{position / width, position % width, view.dtype, {}};
    std::memcpy(misfit.value, values + found * size, size);
    return misfit;
  };
  std::atomic<int64_t> first = runs;
  for_pieces(runs, longest * size, [&](int64_t run, int64_t end) {
    for (; run < end && run < first.load(std::memory_order_relaxed); ++run) {
      if (!search(run)) continue;
      for (int64_t seen = first; run < seen && !first.compare_exchange_weak(seen, run);) {
      }
    }
  });
  return first < runs ? search(first) : std::nullopt;
}

std::optional<Misfit> find_misfit(const ForeignView& view, const Fit& fit) {
  if (fit.always() || view.empty()) return std::nullopt;
  // Setting up a search costs more than a look at a short run.
  const int64_t count = count_elements(view.shape);
  if (count <= 16 * kRunLength && !view.swapped && view.c_contiguous() &&
      fit.first_misfit(view.data, count) == count)
    return std::nullopt;
  return search_in_runs(view, fit);
}

// Among `rows` rows of the block, from row `first` on. Only the values that rows use are looked at.
std::optional<Misfit> find_misfit(const Block& block, int64_t first, int64_t rows, const Fit& fit) {
  if (fit.always() || block.view.empty() || rows == 0) return std::nullopt;
  std::optional<Misfit> misfit;
  for_each_slice(block, first, first + rows, [&](const ForeignView& slice, int64_t top) {
    if ((misfit = find_misfit(slice, fit))) misfit->row += top;
    return !misfit;
  });
  return misfit;
}

std::optional<Misfit> find_in_column(const std::vector<Block>& blocks, const Fit& fit) {
  int64_t top = 0;
  for (const Block& block : blocks) {
    std::optional<Misfit> misfit = find_misfit(block, 0, block.view.shape[0], fit);
    if (misfit) return misfit->row += top, misfit;
    top += block.view.shape[0];
  }
  return std::nullopt;
}

std::optional<Misfit> find_in_table(const Parts& table, int64_t width, ScalarType to, bool exact) {
  for (int64_t column = 0; column < width; ++column) {
    const Fit fit(table.strips[column].dtype, to, exact);
    int64_t top = 0;
    for (size_t batch = 0; !fit.always() && batch < table.batch_rows.size(); ++batch) {
      const Strip& strip = table.strips[batch * width + column];
      const int64_t rows = table.batch_rows[batch];
      ForeignView view;
      view.data = const_cast<char*>(strip.data);
      view.dtype = strip.dtype;
      view.shape = {rows};
      view.strides = {strip.stride};
      view.swapped = strip.swapped;
      std::optional<Misfit> misfit =
          strip.encoded ? find_misfit(*strip.encoded, 0, rows, fit) : find_misfit(view, fit);
      if (misfit) return misfit->row += top, misfit->column = column, misfit;
      top += rows;
    }
  }
  return std::nullopt;
}

// "column 'x' of ", or nothing. The name comes from Arrow's schema, or else from the object's
// `column_names` or `columns`.
std::string column_label(const Source& source, int64_t column) {
  if (source.form == Form::Parts && source.parts->schema) {
    const char* name = source.parts->schema->children[column]->name;
    return text("column '", name ? name : "", "' of ");
  }
  PyObject* origin = source.origin.get();
  for (PyObject* attribute : {TC_NAME("column_names"), TC_NAME("columns")}) {
    if (source.view.shape.size() != 2) break;
    if (!optional_attr(reinterpret_cast<PyObject*>(Py_TYPE(origin)), attribute)) continue;
    const Ref names = checked(PySequence_List(get_attr(origin, attribute).get()));
    if (PyList_GET_SIZE(names.get()) == 1) column = 0;  // a column of lists
    if (column >= PyList_GET_SIZE(names.get())) break;
    const Ref name = checked(PyObject_Repr(PyList_GET_ITEM(names.get(), column)));
    return text("column ", utf8(name.get()), " of ");
  }
  return "";
}

Ref python_number(const Misfit& misfit) {
  const auto as = [&]<class T>(Tag<T>) {
    alignas(kLargestItem) char wide[kLargestItem];
    Caster(misfit.dtype, c10::CppTypeToScalarType<T>::value)(misfit.value, wide, 1);
    return load_at<T>(wide, 0);
  };
  if (misfit.dtype == ScalarType::UInt64)
    return checked(PyLong_FromUnsignedLongLong(as(Tag<uint64_t>{})));
  if (c10::isIntegralType(misfit.dtype, true))
    return checked(PyLong_FromLongLong(as(Tag<int64_t>{})));
  const c10::complex<double> value = as(Tag<c10::complex<double>>{});
  return checked(c10::isComplexType(misfit.dtype)
                     ? PyComplex_FromDoubles(value.real(), value.imag())
                     : PyFloat_FromDouble(value.real()));
}

// Raises the same types of exception as for a number in a Python list.
[[noreturn]] void refuse_misfit(const Misfit& misfit, const Phrase& what, const std::string& where,
                                ScalarType to, bool exact, bool among_columns = false) {
  const Ref number = python_number(misfit);
  const std::string found =
      text(" holds ", brief_repr(number.get()), where, ", which ", dtype_name(to));
  if (PyComplex_Check(number.get()))
    refuse(PyExc_TypeError, what, found, " cannot hold", kRemedy, "pass a complex dtype");
  const double real = PyFloat_AsDouble(number.get());
  if (!std::isfinite(real)) {
    refuse(std::isnan(real) ? PyExc_ValueError : PyExc_OverflowError, what, found, " cannot hold",
           kRemedy, "replace it with a finite number, or pass a floating point dtype");
  }
  if (exact && Fit(misfit.dtype, to).first_misfit(misfit.value, 1) == 1) {
    refuse(PyExc_ValueError, what, found, ", the common dtype, would round", Remedy::AllowRounding,
           among_columns ? "use columns(), which keeps each column's dtype"
                         : "keep the integers apart from the floats",
           ", or to have it rounded, pass dtype=", dtype_name(to));
  }
  refuse(PyExc_OverflowError, what, found, " cannot hold", Remedy::WiderDtype,
         "pass a wider dtype");
}

[[noreturn]] void refuse_misfit(const Misfit& misfit, const Source& source, ScalarType to) {
  // columns() helps only if the dtype is the common one of the table's own columns. Any other comes
  // from the other items of a list or a batch.
  const bool among_columns =
      source.form == Form::Parts && source.parts->is_table && to == source.view.dtype;
  refuse_misfit(misfit,
                column_label(source, misfit.column) + "this " + type_name(source.origin.get()),
                source.view.shape.empty() ? "" : text(" in row ", misfit.row), to,
                source.checked->exact(), among_columns);
}

}  // namespace

Ref find_misfit_value(const ForeignView& view, const Fit& fit) {
  const std::optional<Misfit> misfit = find_misfit(view, fit);
  return misfit ? python_number(*misfit) : Ref();
}

void check_cast(const Source& source, ScalarType to) {
  const ForeignView& view = source.view;
  if (!source.checked || source.form >= Form::Lazy || !view.device.is_cpu() || view.empty()) return;
  to = source.checked->dtype_for(to);
  const bool exact = source.checked->exact();
  const Fit fit(view.dtype, to, exact);
  const std::optional<Misfit> misfit = source.form != Form::Parts ? find_misfit(view, fit)
                                       : source.parts->is_table
                                           ? find_in_table(*source.parts, view.shape[1], to, exact)
                                           : find_in_column(source.parts->columns[0], fit);
  if (misfit) refuse_misfit(*misfit, source, to);
}

void check_cast(const Source& source, const ForeignView& piece, IntArrayRef start, ScalarType to) {
  if (!source.checked) return;
  to = source.checked->dtype_for(to);
  std::optional<Misfit> misfit = find_misfit(piece, Fit(piece.dtype, to, source.checked->exact()));
  if (!misfit) return;
  if (!start.empty()) misfit->row += start[0];
  refuse_misfit(*misfit, source, to);
}

void check_cast(const ArrowLists& lists, ScalarType to) {
  const Fit fit(lists.chunks[0].values.view.dtype, to);
  for (const ArrowLists::Chunk& chunk : lists.chunks) {
    if (!find_misfit(chunk.values, 0, chunk.values.view.shape[0], fit)) continue;
    // The value may lie between two list views, and so be in no row.
    for (size_t row = chunk.first_row; row < chunk.first_row + chunk.rows; ++row) {
      if (const auto misfit = find_misfit(chunk.values, lists.starts[row], lists.lengths[row], fit))
        refuse_misfit(*misfit, Path{{static_cast<int64_t>(row)}}, "", to, false);
    }
  }
}

}  // namespace tc
