#include "cpu/nested/scan.h"

#include "cpu/copy/cast.h"
#include "cpu/copy/engine.h"
#include "cpu/core/modes.h"
#include "cpu/core/numpy.h"
#include "cpu/core/torch_python.h"
#include "cpu/device/cuda.h"
#include "cpu/materialize/allocate.h"
#include "cpu/materialize/materialize.h"
#include "cpu/nested/number.h"
#include "cpu/nested/promotion.h"
#include "cpu/nested/runs.h"
#include "cpu/nested/tree.h"
#include "cpu/read/tensor.h"

#include <c10/core/DefaultDtype.h>

namespace tc {
namespace {

constexpr int64_t kWorkBetweenSignals = 1 << 18;
constexpr int64_t kLargestPlainCopy = 64 << 10;  // elements; more go through the copy engine

// The first leaf's dtype is taken as the result's. If a later one widens it, the pass goes on
// without writing, to learn the final dtype, and a second pass writes.
class Scanner {
 public:
  Scanner(const Request& request, Assembly& out)
      : request_(request), out_(out), tree_(request), device_(target_device(request, c10::kCPU)) {}

  void run(PyObject* data, int64_t dim) {
    out_.shape = tree_.discover_shape(data);
    out_.axis = stack_axis(dim, out_.shape.size());
    const bool meta = device_.is_meta();
    if (!meta && !size_fits(out_.shape, 1)) check_fits_host(out_.shape, ScalarType::Byte);
    if (!size_fits(out_.shape, 1)) refuse(PyExc_ValueError, "the data has too many elements");
    skip_numbers_ = meta && request_.dtype;
    if (request_.dtype) adopt_dtype(*request_.dtype);
    for (int pass = 0;; ++pass) {
      writing_ = !request_.dry_run && !meta;
      met_number_ = false;  // so that no run allocates while it points into a list
      visit(data, 0);
      if (!request_.dtype && !promotion_.empty() && promotion_.result() == ScalarType::Undefined) {
        promotion_.refuse_mix();
      }
      if (!widened_) break;
      if (pass == 1) changed(0);
      widened_ = false;
      cursor_ = 0;
      misfit_.reset();
      out_.pieces.clear();
    }
    if (misfit_) throw *misfit_;
    if (out_.dtype == ScalarType::Undefined) {
      out_.dtype = request_.dtype_for(c10::get_default_dtype_as_scalartype());
    }
    check_requires_grad(request_, out_.dtype);
  }

 private:
  void adopt_dtype(ScalarType dtype) {
    out_.dtype = dtype;
    size_ = item_size(dtype);
    numbers_ = number_loop(dtype);
    known_.numpy_scalar = nullptr;
    known_.numpy_dtype = Ref();
    known_.tensors = false;
  }

  void note_dtype(ScalarType natural) {
    if (request_.dtype || !promotion_.add(natural)) return;
    const ScalarType common = promotion_.result();
    if (common == ScalarType::Undefined || request_.dtype_for(common) == out_.dtype) return;
    if (out_.dtype != ScalarType::Undefined) {
      widened_ = true;
      writing_ = false;
      out_.host.reset();
      data_ = nullptr;
    }
    check_target_dtype(common);
    adopt_dtype(request_.dtype_for(common));
  }

  // Where the next elements go. A pass that does not write gets room for one run.
  char* slot() {
    if (C10_UNLIKELY(!data_)) {
      if (!device_.is_meta() && !request_.shape_only) check_fits_host(out_.shape, out_.dtype);
      if (!writing_) return scratch_;
      out_.host = allocate_staging(out_.shape, out_.dtype, device_, request_);
      data_ = static_cast<char*>(out_.host.mutable_data_ptr());
    }
    return data_ + cursor_ * size_;
  }

  void tick(int64_t work) {
    if ((work_ += work) < kWorkBetweenSignals) return;
    work_ = 0;
    check_signals();
  }

  size_t ndim() const { return out_.shape.size(); }
  IntArrayRef shape_at(size_t depth) const { return IntArrayRef(out_.shape).slice(depth); }

  void visit(PyObject* node, size_t depth) {
    if (is_list_or_tuple(node)) return visit_sequence(node, depth);
    if (is_builtin_number(node)) return visit_number(node, depth);
    Source source = tree_.open(node, depth);
    if (source.form == Form::Number) return visit_number(source.object(), depth);
    if (source.form == Form::Sequence) return visit_sequence(source.object(), depth);
    visit_array(source, depth);
  }

  void visit_sequence(PyObject* sequence, size_t depth) {
    const int64_t length = sequence_length(sequence);
    if (depth == ndim() || length != out_.shape[depth]) ragged(depth, text("has length ", length));
    if (length == 0 && depth + 1 != ndim()) ragged(depth, "has shape (0,)", true);
    if (skip_numbers_ && depth + 1 == ndim() && out_.pieces.empty() && !holds_tensor(sequence)) {
      cursor_ += length;
    } else if (is_list_or_tuple(sequence)) {
      visit_items(sequence, 0, depth + 1);
    } else if (!PyRange_Check(sequence) || depth + 1 != ndim() || !visit_range(sequence, length)) {
      const Ref iterator = iterate(sequence);
      for (int64_t start = 0;;) {
        // Arrays come one at a time, since the sequence may be loading them.
        const Ref items = take_items(iterator.get(), depth + 1 == ndim() ? kRunLength : 1);
        const int64_t count = Py_SIZE(items.get());
        if (count == 0 ? start != length : count > length - start) changed(depth);
        if (count == 0) break;
        visit_items(items.get(), start, depth + 1);
        start += count;
      }
    }
  }

  static bool holds_tensor(PyObject* sequence) {
    return is_list_or_tuple(sequence) && Py_SIZE(sequence) > 0 &&
           is_tensor(PySequence_Fast_GET_ITEM(sequence, 0));
  }

  // The items of a list or tuple, which are at `depth` and numbered from `first`.
  void visit_items(PyObject* items, int64_t first, size_t depth) {
    const int64_t length = Py_SIZE(items);
    const int64_t each = count_elements(shape_at(depth));
    Ref previous;
    for (int64_t i = 0; i < length;) {
      PyObject* const* rest = PySequence_Fast_ITEMS(items) + i;
      const int64_t limit = std::min(length - i, kRunLength);
      const int64_t done = is_list_or_tuple(*rest) ? 0 : write_run(rest, limit, depth, each);
      cursor_ += done * each;
      i += done;
      if (done < limit) {
        // A pass that writes nothing learns nothing from the same list again.
        if (rest[done] == previous.get() && (!writing_ || each == 0) && out_.pieces.empty()) {
          cursor_ += each;
        } else {
          previous = Ref::borrow(rest[done]);
          tree_.path[depth - 1] = first + i;
          visit(previous.get(), depth);
        }
        ++i;
      }
      tick(done * each + 16);
      if (Py_SIZE(items) != length) changed(depth - 1);
    }
  }

  int64_t write_run(PyObject* const* items, int64_t count, size_t depth, int64_t each) {
    if (!met_number_ && !data_) return 0;
    if (depth == ndim()) {
      if (const int64_t done = numbers_(items, count, known_, slot())) return done;
    }
    if (!data_ || each > kLargestPlainCopy) return 0;
    return copy_arrays(items, count, known_, shape_at(depth), out_.dtype, slot());
  }

  void visit_number(PyObject* object, size_t depth) {
    if (depth != ndim()) ragged(depth, "is a number");
    const Number number = [&] {
      try {
        return read_number(object, request_.dtype);
      } catch (const Refusal& refusal) {
        tree_.locate(refusal, depth);
      }
    }();
    note_dtype(number.natural);
    met_number_ = true;
    if (!store_number(number, out_.dtype, slot())) note_misfit(object, number, depth);
    ++cursor_;

    PyTypeObject* type = Py_TYPE(object);
    if (type == &PyFloat_Type) known_.real = type;
    if (type == &PyLong_Type) known_.integer = type;
    if (type == &PyBool_Type) known_.boolean = type;
    if (number.natural == out_.dtype && !is_builtin_number(object) &&
        !PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) && PyArray_CheckAnyScalarExact(object) &&
        PyArray_IsScalar(object, Generic) && !PyArray_IsScalar(object, LongDouble) &&
        !PyArray_IsScalar(object, CLongDouble)) {
      known_.numpy_scalar = type;
    }
  }

  // Without a requested dtype, a later item may yet widen it.
  void note_misfit(PyObject* object, const Number& number, size_t depth) {
    if (misfit_) return;
    PyObject* type = number.kind == Number::Complex    ? PyExc_TypeError
                     : std::isnan(number.value.real()) ? PyExc_ValueError
                                                       : PyExc_OverflowError;
    misfit_ = Refusal{type, text(tree_.position(depth), " is ", brief_repr(object), ", which ",
                                 dtype_name(out_.dtype), " cannot hold; pass a wider dtype")};
    if (request_.dtype) throw *misfit_;
  }

  // False if its values are too large to compute here, or do not all fit.
  bool visit_range(PyObject* range, int64_t length) {
    if (length < 2) return false;
    int64_t ends[2];
    for (int i = 0; i < 2; ++i) {
      const Number end = read_number(checked(PySequence_GetItem(range, -i)).get(), std::nullopt);
      note_dtype(end.natural);
      if (std::abs(end.value.real()) >= 0x1p53 || !store_number(end, out_.dtype, scratch_)) {
        return false;
      }
      ends[i] = end.integer;
    }
    slot();
    if (!writing_) return cursor_ += length, true;
    const int64_t step = (ends[1] - ends[0]) / (length - 1);
    const Caster cast(ScalarType::Long, out_.dtype);
    auto* values = reinterpret_cast<int64_t*>(scratch_);
    for (int64_t start = 0; start < length; start += kRunLength) {
      const int64_t count = std::min(kRunLength, length - start);
      for (int64_t i = 0; i < count; ++i) values[i] = ends[0] + (start + i) * step;
      cast(scratch_, slot(), count);
      cursor_ += count;
      tick(count);
    }
    return true;
  }

  void visit_array(Source& source, size_t depth) {
    if (array_shape(source) != shape_at(depth)) {
      ragged(depth, "has shape " + tuple_text(array_shape(source)), true);
    }
    ForeignView& view = source.view;
    bool through_aten = false;
    if (source.form == Form::Tensor) {
      const at::Tensor& tensor = unwrap_tensor(source.object());
      through_aten = !is_plain(tensor) || mode_active() || !find_dtype(tensor.scalar_type()) ||
                     (request_.keep_history && has_gradients(tensor)) ||
                     (tensor.is_cuda() && !cuda_if_built());
      if (!through_aten) view_tensor(tensor, view);
      view.dtype = tensor.scalar_type();
    }
    note_dtype(view.dtype);
    const int64_t count = count_elements(shape_at(depth));
    if (through_aten || !view.device.is_cpu() || out_.axis != 0) {
      out_.through_aten |= through_aten;
      out_.pieces.push_back({cursor_, std::move(source)});
    } else if (char* dst = slot(); writing_) {
      copy_on_host(copy_job(view, dst, out_.dtype, c_strides(view.shape, size_)));
      if (view.dtype == out_.dtype && view.dtype != ScalarType::Bool && !view.swapped) {
        known_.tensors |= source.form == Form::Tensor;
        if (PyArray_CheckExact(source.object()) && count > 0) {
          known_.numpy_dtype =
              Ref::borrow(reinterpret_cast<PyObject*>(PyArray_DESCR(as_ndarray(source.object()))));
        }
      }
    }
    cursor_ += count;
    tick(count);
  }

  [[noreturn]] void ragged(size_t depth, const std::string& found, bool whole_shape = false) const {
    const std::string expected = depth == ndim() ? "is a number"
                                 : whole_shape   ? "has shape " + tuple_text(shape_at(depth))
                                                 : text("has length ", out_.shape[depth]);
    const std::string here = tree_.position(depth), first = Tree::first_position(depth);
    if (here == first) changed(depth);
    refuse(PyExc_ValueError, "ragged input: ", here, " ", found, ", but ", first, " ", expected);
  }

  [[noreturn]] void changed(size_t depth) const {
    refuse(PyExc_ValueError, tree_.position(depth),
           " changed while it was being converted, or has not as many items as its len()");
  }

  const Request& request_;
  Assembly& out_;
  Tree tree_;
  const c10::Device device_;
  Promotion promotion_;
  KnownTypes known_;
  NumberLoop numbers_ = nullptr;
  char* data_ = nullptr;
  int64_t size_ = 0;    // of an element
  int64_t cursor_ = 0;  // in elements
  int64_t work_ = 0;
  bool writing_ = false, widened_ = false, met_number_ = false, skip_numbers_ = false;
  std::optional<Refusal> misfit_;
  alignas(16) char scratch_[kRunLength * kLargestItem];
};

}  // namespace

at::Tensor convert_short_list(PyObject* data, const Request& request) {
  const int64_t length = is_list_or_tuple(data) ? Py_SIZE(data) : 0;
  if (length == 0 || length > kRunLength || request.as_index || request.shared_memory) return {};
  PyTypeObject* first = Py_TYPE(PySequence_Fast_GET_ITEM(data, 0));
  if (first != &PyFloat_Type && first != &PyLong_Type) return {};
  KnownTypes known;
  known.integer = &PyLong_Type;
  if (first == &PyFloat_Type) known.real = first;
  const ScalarType dtype =
      request.dtype_for(known.real ? c10::get_default_dtype_as_scalartype() : ScalarType::Long);
  if (!target_device(request, c10::kCPU).is_cpu()) return {};
  if (request.requires_grad == true && !known.real) return {};
  at::Tensor result = allocate_staging(length, dtype, c10::kCPU, request);
  char* dst = static_cast<char*>(result.mutable_data_ptr());
  const bool whole = Py_SIZE(data) == length &&
                     number_loop(dtype)(PySequence_Fast_ITEMS(data), length, known, dst) == length;
  return whole ? lift(std::move(result)) : at::Tensor();
}

Assembly scan(PyObject* data, const Request& request, int64_t dim) {
  Assembly assembly;
  Scanner(request, assembly).run(data, dim);
  return assembly;
}

}  // namespace tc
