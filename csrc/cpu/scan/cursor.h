// Opens the nodes of nested Python data, and knows where a walk stands.
#pragma once

#include "cpu/core/error.h"
#include "cpu/read/source.h"

#include <c10/util/FunctionRef.h>

#include <memory>
#include <optional>
#include <unordered_map>

namespace tc {

enum class Purpose : uint8_t {
  Convert,
  Check,    // check everything, but write nothing and consume nothing
  Measure,  // as Check, for the shape alone: a declared shape stands in for a conversion
};

// Thrown by a walk that may not consume the iterator or the stream that it has met.
struct NeedsIterator {
  bool is_arrow_stream = false;
};

inline bool is_list_or_tuple(PyObject* object) {
  return PyList_CheckExact(object) || PyTuple_CheckExact(object);
}

bool is_deque(PyObject* object);

inline bool is_builtin_number(PyObject* object) {
  return PyFloat_CheckExact(object) || PyLong_CheckExact(object) || PyBool_Check(object);
}

// Whether it is a tensor of one element, which torch takes for a number.
bool is_lone_element(const Source& source);

class Cursor {
 public:
  Cursor(const ReadOptions& options, Purpose purpose);

  // The shape that the first item at each level implies.
  Dims discover_shape(PyObject* root);

  // The depth of the first leaf, if that has axes and is_lone_element().
  std::optional<size_t> depth_of_lone_element() const { return lone_element_; }

  // Reads the node at `depth` on the current path: a number, a sequence or an array. An iterator
  // becomes a list, and an Arrow stream or a registered object a tensor, once, however often it is
  // opened.
  Source open(PyObject* node, size_t depth);
  // For objects that their container may change before it gives them again.
  void forget_conversion(PyObject* node);
  void forget_all() { kept_.reset(); }
  // Whether some tensors that freeze() has made stand for columns, which only open() tells.
  bool has_frozen_columns() const { return kept_ && !kept_->columns.empty(); }

  // One step of open(): reads the object, and leaves Python data as it is.
  void read_node(Source& source, size_t depth) const;

  // Of the node at `depth` on the current path.
  Path position(size_t depth) const;

  // Runs `work` on the node at `depth`, whose position a refusal then gets.
  template <class Work>
  auto at_node(size_t depth, const Work& work) const {
    try {
      return work();
    } catch (Refusal& refusal) {
      if (depth > 0) refusal.locate(position(depth));
      throw;
    }
  }

  // A copy of Python data or of an array, which no later step of an iterator can change.
  Ref freeze(PyObject* node, size_t depth);

  Dims path;
  c10::function_ref<void()> before_user_code;  // if set, discover_shape() calls it

 private:
  struct Kept {
    std::unordered_map<PyObject*, std::pair<Ref, Ref>> by_node;  // itself, and what it gave
    std::unordered_map<uintptr_t, PyObject*> by_address;         // of the tensor that it gave
    std::unordered_map<PyObject*, Ref> columns;  // copies of columns, whose casts stay checked
  };
  PyObject* kept_for(PyObject* node) const;
  void keep(const Ref& node, const Source& source);
  Ref freeze_items(PyObject* iterator, size_t depth);

  ReadOptions options_;
  const Purpose purpose_;
  std::optional<Source> first_array_;  // reading an array can be costly, so it is done once
  std::optional<size_t> lone_element_;
  std::unique_ptr<Kept> kept_;
};

int64_t sequence_length(PyObject* sequence);

// Up to `limit`, at most kRunLength, further items of an iterator, as a list. It ends after an item
// that is no plain number, since the next step may change that item, unless the items are `stored`
// in their container.
Ref take_run(PyObject* iterator, int64_t limit, bool stored = false);

}  // namespace tc
