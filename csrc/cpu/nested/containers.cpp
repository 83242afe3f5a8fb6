#include "cpu/nested/containers.h"

#include "cpu/classify/classify.h"
#include "cpu/compat/numpy.h"
#include "cpu/compat/torch_python.h"
#include "cpu/core/host_memory.h"
#include "cpu/nested/tree.h"
#include "cpu/read/readers.h"

#include <algorithm>
#include <unordered_map>

namespace tc {
namespace {

constexpr size_t kNodesBetweenSignals = 1 << 16;
constexpr size_t kNodesWorthCounting = 1 << 18;

// The fields of the package's Container record.
enum ContainerField { kChildren, kStep, kRebuild };

bool is_number(PyObject* object) {
  if (is_builtin_number(object) || PyComplex_CheckExact(object)) return true;
  const TypeInfo info = classify(object);
  if (info.has_conversions()) return false;
  if (info.kind == Kind::Number) return !offers_protocol(object, info);
  return info.kind == Kind::NumpyScalar && !PyArray_IsScalar(object, Flexible) &&
         !PyArray_IsScalar(object, Datetime) && !PyArray_IsScalar(object, Timedelta);
}

constexpr int kOnlyEmptyLists = 0, kNotNumbers = -1;

// How many levels of lists lie above the numbers, or one of those two.
int number_depth(PyObject* list, int allowed) {
  if (allowed == 0) return kNotNumbers;
  int found = kOnlyEmptyLists;
  bool has_lists = false;
  Ref previous;
  for (Py_ssize_t i = 0; i < Py_SIZE(list); ++i) {
    PyObject* item = PySequence_Fast_GET_ITEM(list, i);
    if (item == previous.get() || (found == 1 && is_builtin_number(item))) continue;
    previous = Ref::borrow(item);
    int depth = 0;
    if (is_list_or_tuple(item)) {
      has_lists = true;
      depth = number_depth(item, allowed - 1);
      if (depth == kOnlyEmptyLists) continue;
    } else if (!is_number(item)) {
      return kNotNumbers;
    }
    if (depth == kNotNumbers || (found > 0 && found != depth + 1)) return kNotNumbers;
    found = depth + 1;
  }
  return has_lists && found == 1 ? kNotNumbers : found;
}

bool is_text_list(PyObject* list) {
  PyObject** items = PySequence_Fast_ITEMS(list);
  return Py_SIZE(list) > 0 && std::all_of(items, items + Py_SIZE(list), [](PyObject* item) {
           return PyUnicode_CheckExact(item);
         });
}

// False for an ndarray of text, and for one of objects of which none is a number or an array.
bool may_hold_numbers(PyObject* object) {
  PyArrayObject* array = as_ndarray(object);
  const char kind = PyArray_DESCR(array)->kind;
  if (kind != 'O') return kind != 'U' && kind != 'S' && kind != 'T';
  const Ref items = checked(PyArray_IterNew(object));
  while (const Ref item = next_item(items.get())) {
    const Kind held = classify(item.get()).kind;
    if (held == Kind::Tensor || held == Kind::Ndarray) return true;
    if (is_number(item.get()) || is_number_list(item.get())) return true;
  }
  return false;
}

// The nodes of plain containers, of which one that is held many times is visited once. A way that
// leads back or too deep is cut short, and is refused later.
double count_nodes(PyObject* object, std::unordered_map<PyObject*, double>& known, int depth) {
  const bool is_dict = PyDict_CheckExact(object);
  if ((!is_dict && !is_list_or_tuple(object)) || depth > kMaxDims) return 1;
  if (const auto [found, is_new] = known.emplace(object, 1); !is_new) return found->second;
  if (is_number_list(object)) return 1;
  const Ref children = checked(is_dict ? PyDict_Values(object) : PySequence_List(object));
  double count = 1;
  for (Py_ssize_t i = 0; i < Py_SIZE(children.get()); ++i) {
    count += count_nodes(PyList_GET_ITEM(children.get(), i), known, depth + 1);
  }
  return known[object] = count;
}

// A few containers that hold each other many times over can stand for any number of leaves.
void check_fits_memory(PyObject* root, size_t bytes_per_node) {
  std::unordered_map<PyObject*, double> known;
  if (count_nodes(root, known, 0) * bytes_per_node <= host_memory()) return;
  refuse(PyExc_MemoryError, "the tree does not fit in memory, since each container is converted ",
         "as often as it is held; convert the repeated part once, and then repeat it");
}

}  // namespace

bool is_number_list(PyObject* object) {
  return PyList_Check(object) && number_depth(object, kMaxDims) > 0;
}

FlatTree::FlatTree(PyObject* root, PyObject* open) : open_(open) {
  visit({Ref::borrow(root), {}, {}}, 0);
}

void FlatTree::classify_node(size_t index) {
  Node& node = nodes_[index];
  PyObject* object = node.value.get();
  bool is_leaf = false;
  if (Py_TYPE(object) == tensor_type() || is_builtin_number(object)) {
    is_leaf = true;
  } else if (PyArray_Check(object)) {
    is_leaf = may_hold_numbers(object);
  } else if (PyDict_CheckExact(object)) {
    node.shape = Shape::Dict;
  } else if (PyTuple_CheckExact(object)) {
    node.shape = Shape::Tuple;
  } else if (is_number(object) || is_number_list(object)) {
    is_leaf = true;
  } else if (PyList_CheckExact(object) && is_text_list(object)) {
    node.value = checked(PySequence_List(object));  // a node for each string would cost far more
  } else if (PyList_CheckExact(object)) {
    node.shape = Shape::List;
  } else if (object != Py_None && !PyUnicode_Check(object) && !PyBytes_Check(object)) {
    const TypeInfo info = classify(object);
    is_leaf = info.kind == Kind::Tensor || info.has_conversions() || !info.declared.empty() ||
              info.library->adapt || is_dlpack_capsule(object);
    // A container is not asked for protocols, since its __getattr__ may answer to any name.
    if (Ref opened = is_leaf ? Ref() : call(open_, {object}); opened && opened.get() != Py_None) {
      node.opened = std::move(opened);
      node.shape = Shape::Opened;
    } else if (!is_leaf) {
      is_leaf = offers_protocol(object, info);
    }
  }
  if (is_leaf) leaves_.push_back(index);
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
  if (nodes_.size() == kNodesWorthCounting) {
    for (size_t above = index; above != 0;) {
      above = nodes_[above].parent;
      if (above == 0 || nodes_[nodes_[above].parent].shape == Shape::Opened) {
        check_fits_memory(nodes_[above].value.get(), sizeof(Node));
      }
    }
  }
  naming_errors([&] { return path(index); }, [&] { classify_node(index); });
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
