// The rules that every walk of containers follows: those of a tree, a batch and a wrapped call.
#pragma once

#include "cpu/classify/classify.h"
#include "cpu/core/error.h"
#include "cpu/core/shape.h"
#include "cpu/read/readers.h"

namespace tc {

// Whether the object is converted as a whole, even if it is also a mapping or a dataclass.
inline bool is_array_before_container(PyObject* object, const TypeInfo& info) {
  if (info.kind == Kind::Tensor || info.has_conversions() || is_dlpack_capsule(object)) return true;
  // A library's container may declare a protocol only to refuse it.
  if (info.library->is_container) return false;
  if (!info.declared.empty() || info.library->adapt) return true;
  // The __getattr__ of a container may answer to any name, a protocol's included.
  return Py_TYPE(object)->tp_getattro == PyObject_GenericGetAttr && offers_protocol(object, info);
}

// Refuses a cycle and too much depth, for a walk that has just entered its container number
// `depth`. `container` and `path` take a level, which is 0 for the root. `noun` is what messages
// call that.
template <class Container, class PathOf>
void check_nesting(const char* noun, size_t depth, const Container& container, const PathOf& path) {
  for (size_t level = 0; level + 1 < depth; ++level) {
    if (container(level) != container(depth - 1)) continue;
    refuse(PyExc_ValueError, "the ", noun, " holds itself: ", path(depth - 1), " is ", path(level),
           kRemedy, "leave that item out");
  }
  if (depth <= kMaxDims) return;
  refuse(PyExc_ValueError, "the ", noun, " is nested more than ", kMaxDims, " levels deep, below ",
         path(1), kRemedy, "flatten that part, or leave it out");
}

}  // namespace tc
