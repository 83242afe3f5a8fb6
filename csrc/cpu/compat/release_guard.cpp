#include "cpu/compat/release_guard.h"

#include "cpu/compat/cpython.h"
#include "cpu/compat/numpy.h"
#include "cpu/compat/storage_lease.h"
#include "cpu/compat/torch_python.h"
#include "cpu/compat/torch_tensors.h"
#include "cpu/core/error.h"

#include <structmember.h>

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace tc {
namespace {

// How an object on the way from an array to its memory can let go of that memory.
enum class Link : uint8_t {
  Other,      // only by dying
  Array,      // an ndarray, which leads to its base
  Strided,    // what NumPy's as_strided() puts between a view and its base
  Buffer,     // not while its buffer is held
  Tensor,     // its storage can move
  Ctypes,     // ctypes.resize()
  CffiView,   // ffi.buffer() or ffi.from_buffer(), whose release drops the object under it
  CffiFreed,  // ffi.gc() or an allocator, whose release runs the destructor
  Unguarded,  // nothing stops it
};

Link link_of(PyObject* object) {
  if (PyArray_Check(object)) return Link::Array;
  if (PyBytes_CheckExact(object) || PyCapsule_CheckExact(object)) return Link::Other;
  if (PyMemoryView_Check(object) || PyByteArray_Check(object)) return Link::Buffer;
  if (is_tensor(object)) return Link::Tensor;
  constexpr std::pair<std::string_view, Link> kByName[] = {
      {"mmap.mmap", Link::Buffer},
      {"array.array", Link::Buffer},
      {"DummyArray", Link::Strided},
      {"_ctypes._CData", Link::Ctypes},
      {"_cffi_backend.buffer", Link::CffiView},
      {"_cffi_backend.__CDataFromBuf", Link::CffiView},
      {"_cffi_backend.__CDataGCP", Link::CffiFreed},
      {"pyarrow.lib.ResizableBuffer", Link::Unguarded},
  };
  for (PyTypeObject* type = Py_TYPE(object); type->tp_base; type = type->tp_base) {
    const std::string_view name = type->tp_name;
    for (const auto& [known, link] : kByName) {
      if (name == known) return link;
    }
  }
  return Link::Other;
}

// As gc.get_referents(). cffi has no other way to tell what its objects hold.
std::vector<PyObject*> referents_of(PyObject* object) {
  std::vector<PyObject*> found;
  const auto visit = [](PyObject* referent, void* list) {
    static_cast<std::vector<PyObject*>*>(list)->push_back(referent);
    return 0;
  };
  if (const traverseproc traverse = Py_TYPE(object)->tp_traverse) traverse(object, visit, &found);
  std::erase(found, reinterpret_cast<PyObject*>(Py_TYPE(object)));
  return found;
}

// The last fields of cffi's CDataObject_gcp. ffi.release() clears both.
struct CffiFields {
  PyObject* original;
  PyObject* destructor;
};

// Null if this release of cffi has something else there.
CffiFields* cffi_fields(PyObject* data) {
  char* end = reinterpret_cast<char*>(data) + Py_TYPE(data)->tp_basicsize;
  auto* fields = reinterpret_cast<CffiFields*>(end) - 1;
  std::vector<PyObject*> expected{fields->destructor, fields->original};
  std::erase(expected, nullptr);
  return expected == referents_of(data) ? fields : nullptr;
}

[[noreturn]] void refuse_released(PyObject* object) {
  refuse(PyExc_ValueError, "the ", type_name(object), " that held this array's memory has been ",
         "released", kRemedy, "convert the array before that");
}

// The object that `object` gets its memory from, if any.
Ref next_link(PyObject* object, Link link) {
  switch (link) {
    case Link::Array:
      return Ref::borrow(PyArray_BASE(as_ndarray(object)));
    case Link::Strided:
      return optional_attr(object, TC_NAME("base"));
    case Link::Buffer:
      return PyMemoryView_Check(object) ? attr_or_null(object, TC_NAME("obj")) : Ref();
    case Link::Ctypes:
      return attr_or_null(object, TC_NAME("_b_base_"));
    case Link::CffiView:
    case Link::CffiFreed: {
      const std::vector<PyObject*> held = referents_of(object);
      if (held.empty()) refuse_released(object);
      return Ref::borrow(held.back());
    }
    default:
      return {};
  }
}

template <class Visit>
void for_each_link(PyObject* holder, Visit visit) {
  for (Ref object = Ref::borrow(holder); object;) {
    const Link link = link_of(object.get());
    Ref next = next_link(object.get(), link);
    visit(object.get(), link);
    object = std::move(next);
  }
}

// ctypes refuses to resize an object that does not own its memory, so it is told that it does not.
class Unresizable {
 public:
  explicit Unresizable(PyObject* data) {
    PyObject* member = _PyType_Lookup(Py_TYPE(data), TC_NAME("_b_needsfree_"));
    if (!member || !Py_IS_TYPE(member, &PyMemberDescr_Type)) return;
    const PyMemberDef& field = *reinterpret_cast<PyMemberDescrObject*>(member)->d_member;
    if (field.type != T_INT) return;
    owns_ = reinterpret_cast<int*>(reinterpret_cast<char*>(data) + field.offset);
    owned_ = std::exchange(*owns_, 0);
  }
  ~Unresizable() {
    if (owns_) *owns_ = owned_;
  }

 private:
  int* owns_ = nullptr;
  int owned_ = 0;
};

// Takes the place of a cffi object's destructor with a function that only notes the call.
class DeferredDestructor {
 public:
  explicit DeferredDestructor(PyObject* data)
      : fields_(*cffi_fields(data)), calls_(checked(PyList_New(0))) {
    Ref note = get_attr(calls_.get(), TC_NAME("append"));
    if (fields_.destructor)
      destructor_ = Ref::steal(std::exchange(fields_.destructor, note.release()));
  }

  ~DeferredDestructor() {
    if (PyList_GET_SIZE(calls_.get()) > 0) {
      const auto run = [](void* context) {
        const auto& self = *static_cast<DeferredDestructor*>(context);
        Py_XDECREF(
            PyObject_CallOneArg(self.destructor_.get(), PyList_GET_ITEM(self.calls_.get(), 0)));
      };
      run_deleter(run, this);
    } else if (fields_.destructor) {  // else ffi.gc(data, None) has removed it
      Py_DECREF(std::exchange(fields_.destructor, destructor_.release()));
    }
  }

 private:
  CffiFields& fields_;
  Ref calls_, destructor_;
};

using Guard = std::shared_ptr<void>;

// A guard that changes its object. All tensors over the object share one guard, and the change is
// undone when the last of them dies.
template <class Change>
Guard change_once(PyObject* object) {
  static auto& changed = *new std::unordered_map<PyObject*, std::weak_ptr<void>>;
  struct Entry {
    explicit Entry(PyObject* given) : object(Ref::borrow(given)), change(given) {}
    ~Entry() { changed.erase(object.get()); }
    Ref object;
    Change change;
  };
  if (const auto found = changed.find(object); found != changed.end()) return found->second.lock();
  const Guard made = std::make_shared<Entry>(object);
  changed[object] = made;
  return made;
}

}  // namespace

PyObject* beneath(const Py_buffer& held) {
  PyObject* object = held.obj;
  if (object && PyMemoryView_Check(object)) object = PyMemoryView_GET_BASE(object);
  return object && !PyBytes_CheckExact(object) && link_of(object) != Link::Buffer ? object
                                                                                  : nullptr;
}

bool can_prevent_release(PyObject* holder) {
  bool possible = true;
  for_each_link(holder, [&](PyObject* object, Link link) {
    possible &= link != Link::Unguarded && (link != Link::CffiFreed || cffi_fields(object));
  });
  return possible;
}

Owner prevent_release(Owner owner, PyObject* holder) {
  struct Guarded {
    Owner owner;
    std::vector<Guard> guards;
    // Released from the array down to its memory, since a cffi destructor may use the object under
    // it.
    ~Guarded() {
      owner.reset();
      for (Guard& each : guards) each.reset();
    }
  };
  std::vector<Guard> guards;
  Link above = Link::Other;
  for_each_link(holder, [&](PyObject* object, Link link) {
    if (above == Link::CffiView || above == Link::CffiFreed)
      guards.push_back(std::make_shared<Ref>(Ref::borrow(object)));
    if (link == Link::Buffer && above != Link::Buffer) {
      guards.push_back(std::make_shared<AcquiredBuffer>(object, PyBUF_FULL_RO));
    } else if (link == Link::Tensor && is_plain(unwrap_tensor(object))) {
      guards.push_back(std::make_shared<StorageLease>(unwrap_tensor(object).storage()));
    } else if (link == Link::Ctypes) {
      guards.push_back(change_once<Unresizable>(object));
    } else if (link == Link::CffiFreed) {
      guards.push_back(change_once<DeferredDestructor>(object));
    }
    above = link;
  });
  if (guards.empty()) return owner;
  return Owner::of(std::unique_ptr<Guarded>(new Guarded{std::move(owner), std::move(guards)}));
}

}  // namespace tc
