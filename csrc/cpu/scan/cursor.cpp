#include "cpu/scan/cursor.h"

#include "cpu/classify/classify.h"
#include "cpu/compat/numpy.h"
#include "cpu/compat/torch_python.h"
#include "cpu/compat/torch_tensors.h"
#include "cpu/copy/cast.h"
#include "cpu/materialize/join.h"
#include "cpu/materialize/load.h"
#include "cpu/plan/plan.h"
#include "cpu/plan/result.h"
#include "cpu/read/readers.h"
#include "cpu/scan/object_array.h"
#include "cpu/scan/pending.h"

namespace tc {
namespace {

[[noreturn]] void too_deep() {
  refuse(PyExc_ValueError, "the data is nested more than ", kMaxDims, " levels deep", kRemedy,
         "does a sequence contain itself?");
}

// Tells apart the plain tensors that begin at different places. It is 0 for all else.
uintptr_t address_of(PyObject* object) {
  if (!is_tensor(object) || !is_plain(unwrap_tensor(object))) return 0;
  const at::Tensor& tensor = unwrap_tensor(object);
  const c10::Storage& storage = storage_or_null(tensor);
  if (!storage || !storage.data()) return 0;
  return reinterpret_cast<uintptr_t>(storage.data()) + tensor.storage_offset() * tensor.itemsize();
}

// Lists that hold each other many times over can stand for any number of items.
void check_copy_fits(PyObject* list) {
  Dims shape;
  for (; is_list_or_tuple(list) && Py_SIZE(list) > 0; list = PySequence_Fast_GET_ITEM(list, 0)) {
    if (shape.size() == kMaxDims) too_deep();
    shape.push_back(Py_SIZE(list));
  }
  check_fits_host(shape, ScalarType::Long);
}

}  // namespace

bool is_lone_element(const Source& source) {
  return source.form == Form::Tensor && !source.replacement &&
         unwrap_tensor(source.object()).numel() == 1;
}

Cursor::Cursor(const ReadOptions& options, Purpose purpose)
    : options_(options.for_items()), purpose_(purpose) {
  if (purpose != Purpose::Measure) return;
  options_.dtype.reset();
  options_.may_round = true;
}

void Cursor::read_node(Source& source, size_t depth) const {
  at_node(depth, [&] {
    const auto registered =
        purpose_ == Purpose::Measure ? classify(source.object()).registered : nullptr;
    if (auto shape = registered ? declared_shape(source.object(), *registered) : std::nullopt) {
      source.view.shape = std::move(*shape);
      source.view.dtype = ScalarType::Bool;
      source.form = Form::View;
      return;
    }
    read_for_scan(source, options_, purpose_);
    if (source.form == Form::OneShot && purpose_ != Purpose::Convert)
      throw NeedsIterator{source.refilled_chunks == 0};
    if (source.form == Form::OneShot) {
      load(source);
      source.replacement = wrap_tensor(copy_of(source, options_.sync));
      source.form = Form::Tensor;
    }
  });
}

Dims Cursor::discover_shape(PyObject* root) {
  Dims shape;
  for (Ref node = Ref::borrow(root); !is_builtin_number(node.get());) {
    if (!is_list_or_tuple(node.get())) {
      if (before_user_code && runs_user_code(node.get())) before_user_code();
      Source source = open(node.get(), shape.size());
      if (source.form == Form::Number) break;
      if (source.form != Form::Sequence) {
        const IntArrayRef rest = array_shape(source);
        if (!rest.empty() && is_lone_element(source)) lone_element_ = shape.size();
        shape.append(rest.begin(), rest.end());
        first_array_.emplace(std::move(source));
        break;
      }
      node = Ref::borrow(source.object());
    }
    shape.push_back(sequence_length(node.get()));
    path.push_back(0);
    if (shape.back() == 0 || shape.size() > kMaxDims) break;
    const Ref items =
        is_list_or_tuple(node.get()) ? std::move(node) : take_run(iterate(node.get()).get(), 1);
    // A sequence that has fewer items than it says is reported by the scan.
    if (Py_SIZE(items.get()) == 0) break;
    node = Ref::borrow(PySequence_Fast_GET_ITEM(items.get(), 0));
  }
  if (shape.size() > kMaxDims) too_deep();
  path.resize(shape.size());
  return shape;
}

Source Cursor::open(PyObject* node, size_t depth) {
  if (first_array_ && first_array_->origin.get() == node) {
    return *std::exchange(first_array_, std::nullopt);
  }
  // An object array stands for a list, or for one item, which may be an object array again.
  Ref current = Ref::borrow(node), unit;
  for (int hops = 0; hops < kMaxDims; ++hops) {
    PyObject* kept = kept_for(current.get());
    Source source(kept ? kept : current.get());
    read_node(source, depth);
    if (unit) source.unit = Ref(unit);
    if (kept_ && kept_->columns.count(current.get())) {
      as_view(source);
      source.checked = CheckedCast{options_.dtype};
    }
    if (source.python_data() && source.replacement) {
      unit = std::move(source.unit);
      current = std::move(source.replacement);
      continue;
    }
    if (source.form == Form::Unsupported) {
      refuse(PyExc_TypeError, "cannot convert ", position(depth), ", of type ",
             why_unsupported(current.get()));
    }
    if (source.form == Form::Iterator) {
      if (purpose_ != Purpose::Convert) throw NeedsIterator{};
      source.replacement = freeze_items(current.get(), depth);
      source.form = Form::Sequence;
    }
    // These cannot be read twice, or need not give the same again.
    if (source.replacement && (source.form == Form::Sequence || source.form == Form::Tensor))
      keep(current, source);
    if (source.form == Form::Tensor) {
      const at::Tensor& tensor = unwrap_tensor(source.object());
      if (tensor.layout() != c10::kStrided || tensor.is_nested() || tensor.is_quantized()) {
        refuse(PyExc_TypeError, position(depth), " is a sparse, nested or quantized tensor",
               kRemedy, "make it a dense one first");
      }
    }
    return source;
  }
  too_deep();
}

Ref Cursor::freeze(PyObject* node, size_t depth) {
  if (is_builtin_number(node) || PyRange_Check(node)) return Ref::borrow(node);
  if (is_list_or_tuple(node)) {
    PyObject** items = PySequence_Fast_ITEMS(node);
    if (std::all_of(items, items + Py_SIZE(node), is_builtin_number))
      return checked(PySequence_Tuple(node));
    check_copy_fits(node);
  }
  Source source = open(node, depth);
  if (kept_) kept_->by_node.erase(node);
  if (source.unit && source.unit.get() != Py_None)
    return call(import_attr("copy", "deepcopy").get(), {node});
  if (source.form == Form::Number) return Ref::borrow(source.object());
  if (source.form == Form::Sequence) return freeze_items(iterate(source.object()).get(), depth);
  Ref copy = wrap_tensor(copy_of(source, options_.sync));
  const at::Tensor tensor = unwrap_tensor(copy.get());
  // As a tensor of one element it could pass for a number, so tuples stand for its axes.
  const bool is_lone = !is_tensor(node) && tensor.numel() == 1;
  if (is_lone) copy = wrap_tensor(run_aten([&] { return tensor.squeeze(); }));
  if (source.checked && is_plain(unwrap_tensor(copy.get()))) {
    if (!kept_) kept_ = std::make_unique<Kept>();
    kept_->columns.emplace(copy.get(), copy);
  }
  if (!is_lone) return copy;
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) copy = checked(PyTuple_Pack(1, copy.get()));
  return copy;
}

Ref Cursor::freeze_items(PyObject* iterator, size_t depth) {
  constexpr int64_t kItemsBetweenSignals = 1 << 8;
  if (depth >= kMaxDims) too_deep();
  const size_t levels = path.size();
  path.resize(std::max(levels, depth + 1));
  Ref items = checked(PyList_New(0));
  for (path[depth] = 0; const Ref item = next_item(iterator); ++path[depth]) {
    checked(PyList_Append(items.get(), freeze(item.get(), depth + 1).get()));
    if (path[depth] % kItemsBetweenSignals == 0) check_signals();
  }
  path[depth] = 0;
  path.resize(levels);
  return items;
}

void Cursor::forget_conversion(PyObject* node) {
  if (kept_ && classify(node).registered) kept_->by_node.erase(node);
}

PyObject* Cursor::kept_for(PyObject* node) const {
  if (!kept_) return nullptr;
  const auto found = kept_->by_node.find(node);
  return found == kept_->by_node.end() ? nullptr : found->second.second.get();
}

void Cursor::keep(const Ref& node, const Source& source) {
  if (!kept_) kept_ = std::make_unique<Kept>();
  // An earlier node that gave the same memory may have had its values overwritten by this one.
  if (const uintptr_t address = source.fresh ? 0 : address_of(source.object())) {
    PyObject* earlier = std::exchange(kept_->by_address[address], node.get());
    if (PyObject* given = kept_for(earlier); given && address_of(given) == address)
      kept_->by_node.erase(earlier);
  }
  kept_->by_node.emplace(node.get(), std::pair(node, source.replacement));
}

Path Cursor::position(size_t depth) const {
  return {Dims(path.begin(), path.begin() + depth)};
}

int64_t sequence_length(PyObject* sequence) {
  if (is_list_or_tuple(sequence)) return Py_SIZE(sequence);
  const Py_ssize_t length = park_on_shutdown([&] { return PySequence_Size(sequence); });
  if (length < 0) throw PythonError{};
  return length;
}

bool is_deque(PyObject* object) {
  static PyObject* const deque = import_attr("collections", "deque").release();
  return reinterpret_cast<PyObject*>(Py_TYPE(object)) == deque;
}

Ref take_run(PyObject* iterator, int64_t limit, bool stored) {
  PyObject* taken[kRunLength];
  int64_t count = 0;
  const iternextfunc next = Py_TYPE(iterator)->tp_iternext;
  park_on_shutdown([&] {
    for (const PyTypeObject* number = nullptr; count < limit;) {
      PyObject* item = next(iterator);
      if (!item) break;
      taken[count++] = item;
      if (stored || Py_TYPE(item) == number) continue;
      if (!is_builtin_number(item) && !PyComplex_CheckExact(item) &&
          !PyArray_IsScalar(item, Number))
        break;
      number = Py_TYPE(item);
    }
  });
  if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_StopIteration)) PyErr_Clear();
  PyObject* items = PyErr_Occurred() ? nullptr : PyList_New(count);
  if (items) std::copy_n(taken, count, PySequence_Fast_ITEMS(items));
  if (items) return Ref::steal(items);
  SavedError error;
  for (int64_t i = 0; i < count; ++i) Ref::steal(taken[i]);
  error.raise();
}

}  // namespace tc
