#include "cuda/lifetime/footprint.h"

#include <algorithm>

namespace tc::cuda {
namespace {

// An object in a cycle of its own would seem to be in use for good. The search is short, since a
// producer's cycles run through its attributes, their bound methods and their closures.
int count_own_references(PyObject* object) {
  struct Search {
    PyObject* wanted;
    c10::SmallVector<PyObject*, 64> reached;
    int count = 0;
  } search{object, {object}};
  const visitproc visit = [](PyObject* found, void* context) -> int {
    auto& [wanted, reached, count] = *static_cast<Search*>(context);
    count += found == wanted;
    const bool leads_on = PyObject_IS_GC(found) && !PyType_Check(found) && !PyModule_Check(found);
    if (leads_on && reached.size() < 64 && std::count(reached.begin(), reached.end(), found) == 0)
      reached.push_back(found);
    return 0;
  };
  for (size_t next = 0; next < search.reached.size(); ++next) {
    PyObject* parent = search.reached[next];
    if (!PyObject_IS_GC(parent)) continue;
    // A function's globals are no part of the object, though they may well name it.
    if (PyFunction_Check(parent)) {
      if (PyObject* closure = PyFunction_GetClosure(parent)) visit(closure, &search);
    } else {
      Py_TYPE(parent)->tp_traverse(parent, visit, &search);
    }
  }
  return search.count;
}

Footprint kept_by(PyObject* keeper, Footprint footprint) {
  footprint.keeper = keeper;
  if (keeper) footprint.own_references = count_own_references(keeper);
  return footprint;
}

}  // namespace

Footprint measure(AddressRange bytes) {
  const AddressRange whole =
      describe_pointer(reinterpret_cast<const void*>(bytes.begin)).allocation;
  Footprint footprint{whole.size >= bytes.size && whole.size <= hold_cap() ? whole : bytes};
  if (whole.size > hold_cap()) footprint.arena = whole.begin;
  return footprint;
}

Footprint measure(AddressRange bytes, Owner& owner, const Backing& backing, Stream reader) {
  Ref answer;
  if (backing.measure) {
    answer = Ref::steal(PyObject_CallFunction(backing.measure, "OK", backing.array,
                                              static_cast<unsigned long long>(reader)));
  }
  unsigned long long begin = 0;
  long long size = 0;
  PyObject *keeper = nullptr, *is_in_use = nullptr;
  const bool answered = answer && answer.get() != Py_None &&
                        PyArg_ParseTuple(answer.get(), "KLOO", &begin, &size, &keeper, &is_in_use);
  if (PyErr_Occurred()) PyErr_WriteUnraisable(backing.measure);
  const AddressRange block{begin, size};
  if (!answered || (size > 0 && !block.contains(bytes)))
    return kept_by(backing.array, measure(bytes));
  Footprint footprint =
      kept_by(keeper == Py_None ? nullptr : keeper, size > 0 ? Footprint{block} : measure(bytes));
  footprint.is_in_use = is_in_use == Py_None ? nullptr : is_in_use;
  owner = keeper == Py_None ? Owner() : Owner(Ref::borrow(keeper));
  return footprint;
}

}  // namespace tc::cuda
