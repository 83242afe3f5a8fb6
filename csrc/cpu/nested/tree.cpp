#include "cpu/nested/tree.h"

#include "cpu/core/torch_python.h"
#include "cpu/plan/plan.h"
#include "cpu/read/registered.h"

namespace tc {
namespace {

[[noreturn]] void too_deep() {
  refuse(PyExc_ValueError, "the data is nested more than ", kMaxDims,
         " levels deep; does a sequence contain itself?");
}

}  // namespace

Tree::Tree(const Request& request) {
  if (!request.shape_only) request_.dtype = request.dtype;
  request_.sync = request.sync;
  request_.dry_run = request.dry_run;
  request_.shape_only = request.shape_only;
}

Dims Tree::discover_shape(PyObject* root) {
  Dims shape;
  for (Ref node = Ref::borrow(root); !is_builtin_number(node.get());) {
    if (!is_list_or_tuple(node.get())) {
      Source source = open(node.get(), shape.size());
      if (source.form == Form::Number) break;
      if (source.form != Form::Sequence) {
        const IntArrayRef rest = array_shape(source);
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
        is_list_or_tuple(node.get()) ? std::move(node) : take_items(iterate(node.get()).get(), 1);
    // A sequence that has fewer items than it says is reported by the scan.
    if (Py_SIZE(items.get()) == 0) break;
    node = Ref::borrow(PySequence_Fast_GET_ITEM(items.get(), 0));
  }
  if (shape.size() > kMaxDims) too_deep();
  path.resize(shape.size());
  return shape;
}

Source Tree::open(PyObject* node, size_t depth) {
  if (first_array_ && first_array_->origin.get() == node) {
    return *std::exchange(first_array_, std::nullopt);
  }
  // An object array stands for a list, or for one item, which may be an object array again.
  Ref current = Ref::borrow(node);
  for (int hops = 0; hops < kMaxDims; ++hops) {
    const auto kept = kept_ ? kept_->find(current.get()) : Kept::iterator();
    Source source(kept_ && kept != kept_->end() ? kept->second.second.get() : current.get());
    try {
      read(source, request_);
    } catch (const Refusal& refusal) {
      locate(refusal, depth);
    }
    if (source.python_data() && source.stand_in) {
      current = std::move(source.stand_in);
      continue;
    }
    if (source.form == Form::Unsupported) {
      refuse(PyExc_TypeError, "cannot convert ", position(depth), ", of type ",
             why_unsupported(current.get()));
    }
    if (source.form == Form::Iterator) {
      if (request_.dry_run) throw NeedsIterator{};
      source.stand_in = take_items(current.get(), std::numeric_limits<int64_t>::max());
      source.form = Form::Sequence;
    }
    // These cannot be read twice, or need not give the same again.
    if (source.form == Form::Sequence ? bool(source.stand_in) : source.protocol == kRegistered)
      keep(current, source);
    if (source.form == Form::Tensor) {
      const at::Tensor& tensor = unwrap_tensor(source.object());
      if (tensor.layout() != c10::kStrided || tensor.is_nested() || tensor.is_quantized()) {
        refuse(PyExc_TypeError, position(depth),
               " is a sparse, nested or quantized tensor; make it a dense one first");
      }
    }
    return source;
  }
  too_deep();
}

void Tree::keep(const Ref& node, const Source& source) {
  if (!kept_) kept_ = std::make_unique<Kept>();
  kept_->emplace(node.get(), std::pair(node, source.stand_in));
}

std::string Tree::position(size_t depth) const {
  std::string out = "data";
  for (size_t level = 0; level < depth; ++level) out += text("[", path[level], "]");
  return out;
}

std::string Tree::first_position(size_t depth) {
  std::string out = "data";
  while (depth-- > 0) out += "[0]";
  return out;
}

void Tree::locate(const Refusal& refusal, size_t depth) const {
  if (depth == 0) throw refusal;
  refuse(refusal.type, position(depth), ": ", refusal.message);
}

IntArrayRef array_shape(const Source& array) {
  return array.form == Form::Tensor ? unwrap_tensor(array.object()).sizes()
                                    : IntArrayRef(array.view.shape);
}

int64_t sequence_length(PyObject* sequence) {
  if (is_list_or_tuple(sequence)) return Py_SIZE(sequence);
  const Py_ssize_t length = unless_exiting([&] { return PySequence_Size(sequence); });
  if (length < 0) throw PythonError{};
  return length;
}

Ref iterate(PyObject* iterable) {
  return checked(unless_exiting([&] { return PyObject_GetIter(iterable); }));
}

Ref take_items(PyObject* iterator, int64_t limit) {
  constexpr int64_t kItemsBetweenSignals = 1 << 16;
  Ref items = checked(PyList_New(0));
  for (int64_t taken = 1; taken <= limit; ++taken) {
    const Ref item = Ref::steal(unless_exiting([&] { return PyIter_Next(iterator); }));
    if (!item && PyErr_Occurred()) throw PythonError{};
    if (!item) break;
    checked(PyList_Append(items.get(), item.get()));
    if (taken % kItemsBetweenSignals == 0) check_signals();
  }
  return items;
}

}  // namespace tc
