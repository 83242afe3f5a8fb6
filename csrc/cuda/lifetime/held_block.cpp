#include "cuda/lifetime/held_block.h"

#include <algorithm>

namespace tc::cuda {
namespace {

// Counts the references to `object` that it reaches itself. Without this, an object in a cycle
// would seem to be in use for good. 64 objects are enough to search, since a producer's cycles run
// through its attributes, their bound methods and their closures.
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
    // Skip a function's globals: a global that names the object is a real use of it.
    if (PyFunction_Check(parent)) {
      if (PyObject* closure = PyFunction_GetClosure(parent)) visit(closure, &search);
    } else {
      Py_TYPE(parent)->tp_traverse(parent, visit, &search);
    }
  }
  return search.count;
}

HeldBlock owned_by(PyObject* owner, HeldBlock block) {
  block.owner = owner;
  if (owner) block.own_references = count_own_references(owner);
  return block;
}

}  // namespace

HeldBlock measure(AddressRange bytes) {
  const AddressRange whole =
      describe_pointer(reinterpret_cast<const void*>(bytes.begin)).allocation;
  HeldBlock block{whole.size >= bytes.size && whole.size <= hold_cap() ? whole : bytes};
  if (whole.size > hold_cap()) block.arena = whole.begin;
  return block;
}

HeldBlock measure(AddressRange bytes, Owner& view_owner, const Backing& backing,
                  Stream only_stream) {
  Ref answer;
  if (backing.measure) {
    answer = Ref::steal(PyObject_CallFunction(backing.measure, "OK", backing.array,
                                              static_cast<unsigned long long>(only_stream)));
  }
  unsigned long long begin = 0;
  long long size = 0;
  PyObject *owner = nullptr, *is_in_use = nullptr;
  const bool answered = answer && answer.get() != Py_None &&
                        PyArg_ParseTuple(answer.get(), "KLOO", &begin, &size, &owner, &is_in_use);
  if (PyErr_Occurred()) PyErr_WriteUnraisable(backing.measure);
  const AddressRange whole{begin, size};
  if (!answered || (size > 0 && !whole.contains(bytes)))
    return owned_by(backing.array, measure(bytes));
  HeldBlock block =
      owned_by(owner == Py_None ? nullptr : owner, size > 0 ? HeldBlock{whole} : measure(bytes));
  block.is_in_use = is_in_use == Py_None ? nullptr : is_in_use;
  view_owner = owner == Py_None ? Owner() : Owner(Ref::borrow(owner));
  return block;
}

}  // namespace tc::cuda
