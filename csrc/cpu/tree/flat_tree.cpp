#include "cpu/tree/flat_tree.h"

#include "cpu/classify/classify.h"
#include "cpu/compat/cpython.h"
#include "cpu/compat/numpy.h"
#include "cpu/compat/torch_python.h"
#include "cpu/core/host_memory.h"
#include "cpu/read/readers.h"
#include "cpu/scan/cursor.h"
#include "cpu/scan/number_lists.h"

#include <algorithm>
#include <bit>
#include <unordered_map>
#include <unordered_set>

namespace tc {
namespace {

constexpr size_t kNodesBetweenSignals = 1 << 10;
// A tree of this many nodes is counted before it is opened further: from the first number on if its
// containers repeat, and at the second in any case.
constexpr size_t kNodesWorthALook = 1 << 12, kNodesWorthCounting = 1 << 18;

// The fields of the package's Container record.
enum ContainerField { kChildren, kStep, kRebuild };

bool is_text_list(PyObject* list) {
  PyObject** items = PySequence_Fast_ITEMS(list);
  return Py_SIZE(list) > 0 && std::all_of(items, items + Py_SIZE(list), [](PyObject* item) {
           return PyUnicode_CheckExact(item);
         });
}

enum class Contents : uint8_t { Numbers, Text, Mixed };

// The items of an object array are `Numbers` if they are meant as one tensor: numbers, lists of
// those, or arrays of one shape.
Contents contents_of(PyObject* object) {
  PyArrayObject* array = as_ndarray(object);
  const char kind = PyArray_DESCR(array)->kind;
  // JAX's gradients of integers have items of no bytes.
  if (kind == 'U' || kind == 'S' || kind == 'T' || PyArray_ITEMSIZE(array) == 0)
    return Contents::Text;
  if (kind != 'O') return Contents::Numbers;
  bool numbers = true, text = true;
  std::optional<Dims> first;
  const auto has_first_shape = [&](Dims shape) {
    if (!first) first = shape;
    return shape == *first;
  };
  const Ref items = checked(PyArray_IterNew(object));
  for (size_t count = 1; const Ref held = next_item(items.get()); ++count) {
    PyObject* item = held.get();
    text &= item == Py_None || PyUnicode_Check(item) || PyBytes_Check(item);
    if (numbers && PyArray_Check(item)) {
      PyArrayObject* inner = as_ndarray(item);
      numbers =
          !std::strchr("OUST", PyArray_DESCR(inner)->kind) &&
          has_first_shape(Dims(PyArray_DIMS(inner), PyArray_DIMS(inner) + PyArray_NDIM(inner)));
    } else if (numbers && is_tensor(item)) {
      const at::Tensor& tensor = unwrap_tensor(item);
      numbers = !tensor.is_nested() && has_first_shape(Dims(tensor.sizes()));
    } else if (numbers) {
      numbers = is_number(item) || (PyList_Check(item) && number_depth(item) != kNotNumbers);
    }
    if (!numbers && !text) return Contents::Mixed;
    if (count % kNodesBetweenSignals == 0) check_signals();
  }
  return text ? Contents::Text : Contents::Numbers;
}

}  // namespace

// Counts the nodes of a tree, and opens a container that is held many times only once.
class FlatTree::Counter {
 public:
  Counter(PyObject* open, bool as_leaves) : open_(open), as_leaves_(as_leaves) {}

  // A way that leads back or too deep is cut short. The walk itself refuses it.
  double count(Ref object, int depth) {
    too_deep_ |= depth > kMaxDims;
    if (too_deep_ || is_builtin_number(object.get())) return 1;
    if (const auto found = known_.find(object.get()); found != known_.end())
      return found->second.count;
    check_signals();
    const Ref children = children_of(object);
    if (!children && !PyList_Check(object.get())) return 1;
    Known& known = known_.emplace(object.get(), Known{Ref(object), 1}).first->second;
    double total = 1;
    for (Py_ssize_t i = 0; children && i < Py_SIZE(children.get()); ++i) {
      total += count(Ref::borrow(PyList_GET_ITEM(children.get(), i)), depth + 1);
    }
    return known.count = total;
  }

 private:
  struct Known {
    Ref object;  // keeps its address from being reused
    double count;
  };

  // A list, or null for what is no container.
  Ref children_of(const Ref& object) const {
    if (!as_leaves_ && PyList_Check(object.get())) return checked(PySequence_List(object.get()));
    Node node{Ref(object), {}, {}};
    classify_node(node, open_);
    if (node.shape == Shape::Single) return {};
    if (node.shape == Shape::Dict) return checked(PyDict_Values(object.get()));
    return checked(PySequence_List(node.opened ? PyTuple_GET_ITEM(node.opened.get(), kChildren)
                                               : object.get()));
  }

  PyObject* open_;
  const bool as_leaves_;
  bool too_deep_ = false;
  std::unordered_map<PyObject*, Known> known_;
};

void FlatTree::check_fits_memory(PyObject* root, PyObject* open, bool as_leaves) {
  // Beside its record here, a node becomes a container or a tensor.
  constexpr size_t kBytesPerNode = sizeof(Node) + 64;
  if (Counter(open, as_leaves).count(Ref::borrow(root), 0) * kBytesPerNode <= host_memory()) return;
  refuse(PyExc_MemoryError, "the tree does not fit in memory, since each container is converted ",
         "as often as it is held; convert the repeated part once, and then repeat it");
}

FlatTree::FlatTree(PyObject* root, PyObject* open) : open_(open) {
  visit({Ref::borrow(root), {}, {}}, 0);
}

bool FlatTree::classify_node(Node& node, PyObject* open) {
  PyObject* object = node.value.get();
  const auto opens = [&](bool else_leaf) {
    Ref opened = else_leaf ? call(open, {object, Py_True}) : call(open, {object});
    if (opened.get() == Py_None) return false;
    node.opened = std::move(opened);
    node.shape = Shape::Opened;
    return true;
  };
  if (Py_TYPE(object) == tensor_type() || is_builtin_number(object)) return true;
  if (PyArray_Check(object)) {
    const Contents contents = contents_of(object);
    if (contents == Contents::Text) return false;
    return !PyArray_ISOBJECT(as_ndarray(object)) || !opens(contents == Contents::Numbers);
  }
  if (PyDict_CheckExact(object)) {
    node.shape = Shape::Dict;
  } else if (PyTuple_CheckExact(object)) {
    node.shape = Shape::Tuple;
  } else if (is_number(object) || is_number_list(object)) {
    return true;
  } else if (PyList_CheckExact(object) && is_text_list(object)) {
    node.value = checked(PySequence_List(object));  // a node for each string would cost far more
  } else if (PyList_CheckExact(object)) {
    node.shape = Shape::List;
  } else if (object != Py_None && !PyUnicode_Check(object) && !PyBytes_Check(object)) {
    const TypeInfo info = classify(object);
    if (info.kind == Kind::Tensor || info.has_conversions() || info.library->adapt ||
        is_dlpack_capsule(object))
      return true;
    // A mapping of arrays may have a protocol only to refuse it.
    if (!info.declared.empty())
      return !type_defines(Py_TYPE(object), TC_NAME("keys")) || !opens(true);
    // A container is not asked for protocols, since its __getattr__ may answer to any name.
    return !opens(false) && offers_protocol(object, info);
  }
  return false;
}

// Whether the latest containers are mostly the same few.
bool FlatTree::repeats_containers() const {
  std::unordered_set<PyObject*> distinct;
  size_t count = 0;
  for (size_t i = nodes_.size() - kNodesWorthALook / 4; i < nodes_.size(); ++i) {
    if (nodes_[i].shape == Shape::Single) continue;
    distinct.insert(nodes_[i].value.get());
    ++count;
  }
  return count > 2 * distinct.size();
}

void FlatTree::check_nesting(size_t index, int depth) const {
  size_t outermost = index;
  for (size_t above = index; above != 0;) {
    outermost = std::exchange(above, nodes_[above].parent);
    if (nodes_[above].value.get() != nodes_[index].value.get()) continue;
    refuse(PyExc_ValueError, "the tree holds itself: ", path(index), " is ", path(above),
           "; leave that item out");
  }
  if (depth < kMaxDims) return;
  refuse(PyExc_ValueError, "the tree is nested more than ", kMaxDims, " levels deep, below ",
         path(outermost), "; flatten that part, or leave it out");
}

void FlatTree::visit(Node node, int depth) {
  const size_t index = nodes_.size();
  PyObject* object = node.value.get();
  nodes_.push_back(std::move(node));
  if (nodes_.size() % kNodesBetweenSignals == 0) check_signals();
  if (const size_t size = nodes_.size(); size >= kNodesWorthALook && std::has_single_bit(size) &&
                                         !counted_ &&
                                         (size == kNodesWorthCounting || repeats_containers())) {
    counted_ = true;
    check_fits_memory(nodes_[0].value.get(), open_, true);
  }
  naming_errors([&] { return path(index); },
                [&] {
                  if (classify_node(nodes_[index], open_)) leaves_.push_back(index);
                });
  const Shape shape = nodes_[index].shape;
  if (shape == Shape::Single) return;
  check_nesting(index, depth);

  Py_ssize_t count = 0;
  if (shape == Shape::Dict) {
    PyObject *key, *value;
    for (Py_ssize_t cursor = 0; PyDict_Next(object, &cursor, &key, &value); ++count) {
      visit({Ref::borrow(value), Ref::borrow(key), {}, index, count}, depth + 1);
    }
  } else {
    if (shape == Shape::Opened) object = PyTuple_GET_ITEM(nodes_[index].opened.get(), kChildren);
    for (; count < Py_SIZE(object); ++count) {
      visit({Ref::borrow(PySequence_Fast_GET_ITEM(object, count)), {}, {}, index, count},
            depth + 1);
    }
  }
  nodes_[index].children = count;
}

Ref FlatTree::rebuild() {
  size_t next = 0;
  return build(next);
}

Ref FlatTree::build(size_t& next) {
  const size_t index = next++;
  if (next % kNodesBetweenSignals == 0) check_signals();
  Node& node = nodes_[index];
  if (node.shape == Shape::Single) return std::move(node.value);
  Ref result = checked(node.shape == Shape::Dict    ? PyDict_New()
                       : node.shape == Shape::Tuple ? PyTuple_New(node.children)
                                                    : PyList_New(node.children));
  for (Py_ssize_t i = 0; i < node.children; ++i) {
    PyObject* key = nodes_[next].key.get();
    Ref child = build(next);
    if (node.shape == Shape::Dict) {
      checked(park_on_shutdown([&] { return PyDict_SetItem(result.get(), key, child.get()); }));
    } else {
      PySequence_Fast_ITEMS(result.get())[i] = child.release();
    }
  }
  if (node.shape == Shape::Opened) {
    naming_errors(
        [&] { return path(index); },
        [&] { result = call(PyTuple_GET_ITEM(node.opened.get(), kRebuild), {result.get()}); });
  }
  return result;
}

std::string FlatTree::path(size_t index) const {
  if (index == 0) return "batch";
  const Node &node = nodes_[index], &parent = nodes_[node.parent];
  if (node.key) return text(path(node.parent), "[", brief_repr(node.key.get()), "]");
  if (!parent.opened) return text(path(node.parent), "[", node.position, "]");
  const Ref step = call(PyTuple_GET_ITEM(parent.opened.get(), kStep),
                        {checked(PyLong_FromSsize_t(node.position)).get()});
  return path(node.parent) + utf8(step.get());
}

}  // namespace tc
