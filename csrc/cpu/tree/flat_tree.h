// A tree of dicts, lists and other containers, taken apart into its leaves and put together again.
#pragma once

#include "cpu/core/python.h"
#include "cpu/scan/naming.h"

#include <c10/util/SmallVector.h>

#include <string>

namespace tc {

// Leaves are arrays, numbers and lists of numbers. What is neither a leaf nor a container stays.
class FlatTree {
 public:
  // `open` is the package's function for all containers but plain dicts, lists and tuples. It
  // returns their `Container` record, or None. A second argument, if given, says that the object
  // would be a leaf otherwise.
  FlatTree(PyObject* root, PyObject* open);

  // A few containers that hold each other many times over can stand for any number of nodes. This
  // raises if they are too many for memory. Lists of numbers count item by item unless `as_leaves`.
  static void check_fits_memory(PyObject* root, PyObject* open, bool as_leaves);

  size_t size() const { return leaves_.size(); }
  PyObject* leaf(size_t index) const { return nodes_[leaves_[index]].value.get(); }
  void replace(size_t index, Ref value) { nodes_[leaves_[index]].value = std::move(value); }

  // Runs `work`, whose errors then name the leaf: "batch['obs'][2].image".
  template <class Work>
  void at_leaf(size_t index, const Work& work) const {
    if (index % 16 == 15) check_signals();
    naming_errors([&] { return path(leaves_[index]); }, work);
  }

  // New containers around the leaves as they are now. It can be called once.
  Ref rebuild();

 private:
  enum class Shape : uint8_t { Single, Dict, List, Tuple, Opened };

  struct Node {
    Ref value;
    Ref key;     // in a plain dict
    Ref opened;  // the Container record
    size_t parent = 0;
    Py_ssize_t position = 0, children = 0;
    Shape shape = Shape::Single;
  };

  class Counter;

  // Gives a container its shape, and returns whether the node is a leaf.
  static bool classify_node(Node& node, PyObject* open);
  void visit(Node node, int depth);
  bool repeats_containers() const;
  void check_nesting(size_t index, int depth) const;
  Ref build(size_t& next);
  std::string path(size_t index) const;

  PyObject* open_;
  bool counted_ = false;
  c10::SmallVector<Node, 64> nodes_;  // each is followed by all that it holds
  c10::SmallVector<size_t, 64> leaves_;
};

}  // namespace tc
