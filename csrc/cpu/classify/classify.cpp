#include "cpu/classify/classify.h"

#include "cpu/compat/cpython.h"
#include "cpu/compat/numpy.h"
#include "cpu/compat/torch_python.h"
#include "cpu/core/callbacks.h"

#include <array>
#include <vector>

namespace tc {
namespace {

// A buffer is a slot of the type. Only from Python 3.12 on does it have an attribute too.
bool declares(PyTypeObject* type, Protocol protocol) {
  if (protocol == Protocol::Buffer) return type->tp_as_buffer && type->tp_as_buffer->bf_getbuffer;
  return type_defines(type, attribute_of(protocol));
}

Kind fallback_kind(PyTypeObject* type) {
  if (PyType_FastSubclass(type, Py_TPFLAGS_DICT_SUBCLASS)) return Kind::Dict;
  if (PyType_FastSubclass(type, Py_TPFLAGS_UNICODE_SUBCLASS)) return Kind::Unsupported;
  const PySequenceMethods* sequence = type->tp_as_sequence;
  if (sequence && sequence->sq_item && sequence->sq_length) {
    // A mapping written in Python fills the same slots, but iterates over its keys.
    return type_defines(type, TC_NAME("keys")) ? Kind::Unsupported : Kind::Sequence;
  }
  if (type_defines(type, TC_NAME("__next__"))) return Kind::Iterator;
  const bool number = type_defines(type, TC_NAME("__index__")) ||
                      type_defines(type, TC_NAME("__float__")) ||
                      type_defines(type, TC_NAME("__complex__"));
  return number ? Kind::Number : Kind::Unsupported;
}

TypeInfo inspect(PyTypeObject* type) {
  // The protocols of these types are never consulted.
  if (PyType_IsSubtype(type, tensor_type())) return {Kind::Tensor};
  if (PyType_IsSubtype(type, &PyGenericArrType_Type)) return {Kind::NumpyScalar};
  if (PyType_IsSubtype(type, &PyType_Type)) return {Kind::Unsupported};
  if (type == &PyCapsule_Type) return {Kind::Capsule};

  TypeInfo info;
  for (const Protocol protocol : kProtocols) {
    if (declares(type, protocol)) info.declared.add(protocol);
  }
  info.library = &find_library(type);
  if (PyType_IsSubtype(type, &PyArray_Type)) {
    // Numba's managed and mapped arrays are ndarrays whose stream only the CUDA interface tells.
    info.declared.keep_only(Protocol::CudaArrayInterface);
    info.kind = Kind::Ndarray;
    info.possible = info.declared;
    info.masked = type_defines(type, TC_NAME("mask"));
    return info;
  }

  info.kind = fallback_kind(type);
  const bool instances_vary =
      type->tp_dictoffset != 0 || type->tp_getattro != PyObject_GenericGetAttr;
  for (const Protocol protocol : kProtocols) {
    const bool may_have =
        info.declared.has(protocol) || (instances_vary && protocol != Protocol::Buffer);
    if (may_have && !info.library->skipped_protocols.has(protocol)) info.possible.add(protocol);
  }
  return info;
}

// The TensorLike mixin gets its length, __array__ and __dlpack__ by converting the object. A
// conversion that fell back on those would never end.
void ignore_what_the_mixin_adds(PyTypeObject* type, TypeInfo& info) {
  auto* mixin = reinterpret_cast<PyTypeObject*>(callbacks.tensor_like);
  if (!mixin || !PyType_IsSubtype(type, mixin)) return;
  const auto length_of = [](PyTypeObject* cls) {
    return get_attr(reinterpret_cast<PyObject*>(cls), TC_NAME("__len__"));
  };
  if (info.kind == Kind::Sequence && length_of(type).get() == length_of(mixin).get())
    info.kind = Kind::Unsupported;
  for (const Protocol protocol : {Protocol::Dlpack, Protocol::ArrayMethod}) {
    if (info.has_conversions() && !info.declared.has(protocol)) info.possible.remove(protocol);
  }
}

// An entry has its type's version, and so needs no reference to the type. It stops matching when
// the type is changed or dies.
struct CacheEntry {
  const PyTypeObject* type = nullptr;
  unsigned int version = 0;
  TypeInfo info;
};
using Cache = std::array<CacheEntry, 2048>;
Cache& cache = *new Cache;  // never destroyed, since it holds references

bool registry_in_use = false;
uint64_t registry_generation = 0;
Ref& abc_token = *new Ref;  // null unless an abstract base class is registered

Ref current_abc_token() {
  static PyObject* const function = import_attr("abc", "get_cache_token").release();
  return call(function);
}

void follow_abstract_classes() {
  const Ref token = current_abc_token();
  if (!checked(PyObject_RichCompareBool(token.get(), abc_token.get(), Py_EQ))) {
    forget_types(true, true);
  }
}

[[gnu::noinline]] TypeInfo inspect_and_cache(PyTypeObject* type, CacheEntry& entry) {
  const unsigned int version = type_version(type);
  const uint64_t generation = registry_generation;
  TypeInfo info = inspect(type);
  if (registry_in_use && info.kind != Kind::Tensor) info.registered = find_registered(type);
  ignore_what_the_mixin_adds(type, info);
  // A type without a version gets one from these look-ups, and is cached the next time. Another
  // thread may have registered meanwhile.
  if (version != 0 && generation == registry_generation) {
    const CacheEntry evicted = std::exchange(entry, {type, version, info});
  }
  return info;
}

}  // namespace

TypeInfo classify(PyTypeObject* type) {
  if (abc_token && PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) && type != tensor_type()) {
    follow_abstract_classes();
  }
  CacheEntry& entry = cache[type_version(type) % cache.size()];
  if (entry.type == type && entry.version == type_version(type)) return entry.info;
  return inspect_and_cache(type, entry);
}

void forget_types(bool any, bool abstract) {
  registry_in_use = any;
  ++registry_generation;
  abc_token = abstract ? current_abc_token() : Ref();
  // Dropping a function can run any code, so that waits until the cache is empty.
  std::vector<std::shared_ptr<const Registered>> dropped;
  for (CacheEntry& entry : cache) {
    entry.type = nullptr;
    if (entry.info.registered) dropped.push_back(std::move(entry.info.registered));
  }
}

bool any_registered() {
  return registry_in_use;
}

Ref ask_for(PyObject* object, Protocol protocol) {
  Ref value = optional_attr(object, attribute_of(protocol));
  return value.get() == Py_None ? Ref() : std::move(value);
}

bool offers_protocol(PyObject* object, const TypeInfo& info) {
  if (!info.declared.empty() || info.library->adapt) return true;
  for (const Protocol protocol : kProtocols) {
    if (info.possible.has(protocol) && ask_for(object, protocol)) return true;
  }
  return false;
}

}  // namespace tc
