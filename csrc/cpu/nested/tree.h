// Opens the nodes of nested Python data, and knows where a walk stands.
#pragma once

#include "cpu/core/error.h"
#include "cpu/read/source.h"

#include <memory>
#include <optional>
#include <unordered_map>

namespace tc {

// Thrown by a dry run, which may not consume the iterator that it has met.
struct NeedsIterator {};

inline bool is_list_or_tuple(PyObject* object) {
  return PyList_CheckExact(object) || PyTuple_CheckExact(object);
}

inline bool is_builtin_number(PyObject* object) {
  return PyFloat_CheckExact(object) || PyLong_CheckExact(object) || PyBool_Check(object);
}

class Tree {
 public:
  explicit Tree(const Request& request);

  // The shape that the first item at each level implies.
  Dims discover_shape(PyObject* root);

  // Reads the node at `depth` on the current path: a number, a sequence, a tensor or a view. An
  // iterator becomes a list and a registered object a tensor, once, however often it is opened.
  Source open(PyObject* node, size_t depth);

  // "data[3][1]", for the node at `depth` on the current path, or on that of the first items.
  std::string position(size_t depth) const;
  static std::string first_position(size_t depth);

  // Raises the refusal again, with the position in front.
  [[noreturn]] void locate(const Refusal& refusal, size_t depth) const;

  Dims path;

 private:
  using Kept = std::unordered_map<PyObject*, std::pair<Ref, Ref>>;
  void keep(const Ref& node, const Source& source);

  Request request_;
  std::optional<Source> first_array_;  // reading an array can be costly, so it is done once
  std::unique_ptr<Kept> kept_;         // from a node to itself and what it gave
};

IntArrayRef array_shape(const Source& array);
int64_t sequence_length(PyObject* sequence);

// Up to `limit` further items of an iterator, as a list.
Ref take_items(PyObject* iterator, int64_t limit);
Ref iterate(PyObject* iterable);

}  // namespace tc
