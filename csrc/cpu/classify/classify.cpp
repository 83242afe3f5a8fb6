#include "cpu/classify/classify.h"

#include "cpu/core/numpy.h"
#include "cpu/core/torch_python.h"

#include <array>
#include <cstring>
#include <string_view>
#include <vector>

namespace tc {
namespace {

struct AttributeProtocol {
  Offer offer;
  PyObject* name;
};

const std::array<AttributeProtocol, 7>& attribute_protocols() {
  static const std::array<AttributeProtocol, 7> protocols{{
      {kCudaArrayInterface, TC_NAME("__cuda_array_interface__")},
      {kArrayInterface, TC_NAME("__array_interface__")},
      {kDlpack, TC_NAME("__dlpack__")},
      {kArrayStruct, TC_NAME("__array_struct__")},
      {kArrayMethod, TC_NAME("__array__")},
      {kArrowArray, TC_NAME("__arrow_c_array__")},
      {kArrowStream, TC_NAME("__arrow_c_stream__")},
  }};
  return protocols;
}

bool defines(PyTypeObject* type, PyObject* name) {
  PyObject* value = _PyType_Lookup(type, name);
  return value && value != Py_None;
}

// Whether the type or one of its bases comes from a top-level package of that name.
bool comes_from(PyTypeObject* type, std::string_view package) {
  const Ref bases = Ref::borrow(type->tp_mro);
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(bases.get()); ++i) {
    const Ref module = optional_attr(PyTuple_GET_ITEM(bases.get(), i), TC_NAME("__module__"));
    if (!module || !PyUnicode_Check(module.get()) || !PyUnicode_IS_ASCII(module.get())) continue;
    const std::string_view name = PyUnicode_AsUTF8(module.get());
    if (name.substr(0, name.find('.')) == package) return true;
  }
  return false;
}

Kind fallback_kind(PyTypeObject* type) {
  if (PyType_FastSubclass(type, Py_TPFLAGS_DICT_SUBCLASS)) return Kind::Dict;
  if (PyType_FastSubclass(type, Py_TPFLAGS_UNICODE_SUBCLASS)) return Kind::Unsupported;
  const PySequenceMethods* sequence = type->tp_as_sequence;
  if (sequence && sequence->sq_item && sequence->sq_length) {
    // A mapping written in Python fills the same slots, but iterates over its keys.
    return defines(type, TC_NAME("keys")) ? Kind::Unsupported : Kind::Sequence;
  }
  if (defines(type, TC_NAME("__next__"))) return Kind::Iterator;
  const bool number = defines(type, TC_NAME("__index__")) || defines(type, TC_NAME("__float__")) ||
                      defines(type, TC_NAME("__complex__"));
  return number ? Kind::Number : Kind::Unsupported;
}

PyObject* find_adapter(PyTypeObject* type) {
  if (!std::strchr(type->tp_name, '.') && !PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE)) {
    return nullptr;  // a built-in type
  }
  const Ref adapter = call(import_attr("tensorconv_ext._adapters", "find").get(),
                           {reinterpret_cast<PyObject*>(type)});
  return adapter.get() == Py_None ? nullptr : adapter.get();
}

TypeInfo inspect(PyTypeObject* type) {
  TypeInfo info;
  for (const AttributeProtocol& protocol : attribute_protocols()) {
    if (defines(type, protocol.name)) info.declared |= protocol.offer;
  }
  if (PyType_IsSubtype(type, tensor_type())) return {Kind::Tensor};
  if (PyType_IsSubtype(type, &PyGenericArrType_Type)) return {Kind::NumpyScalar};
  if (PyType_IsSubtype(type, &PyType_Type)) return {Kind::Unsupported};
  if (type == &PyCapsule_Type) return {Kind::Capsule};
  if (PyType_IsSubtype(type, &PyArray_Type)) {
    // Numba's managed and mapped arrays are ndarrays whose stream only the CUDA interface tells.
    const uint8_t cuda = info.declared & kCudaArrayInterface;
    return {Kind::Ndarray, cuda, cuda, false, defines(type, TC_NAME("mask"))};
  }

  info.kind = fallback_kind(type);
  info.adapter = find_adapter(type);
  if (type->tp_as_buffer && type->tp_as_buffer->bf_getbuffer) info.declared |= kBuffer;
  info.possible = info.declared;
  if (type->tp_dictoffset != 0 || type->tp_getattro != PyObject_GenericGetAttr) {
    for (const AttributeProtocol& protocol : attribute_protocols()) info.possible |= protocol.offer;
  }
  // These libraries hand out legacy DLPack capsules, which cannot say read-only.
  const bool jax = comes_from(type, "jax") || comes_from(type, "jaxlib");
  info.immutable = jax || comes_from(type, "pyarrow") || comes_from(type, "tensorflow");
  // JAX's CUDA interface has no stream, and asking a host array for it costs a C++ exception.
  if (jax) info.possible &= ~(kCudaArrayInterface | kArrayInterface);
  return info;
}

// CPython gives each state of each type a version tag that is never reused. So an entry needs no
// reference to its type, and stops matching when the type is changed or dies.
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

Ref find_registered(PyTypeObject* type) {
  Ref functions = call(import_attr("tensorconv_ext._registry", "functions_for").get(),
                       {reinterpret_cast<PyObject*>(type)});
  return functions.get() == Py_None ? Ref() : std::move(functions);
}

[[gnu::noinline]] TypeInfo inspect_and_cache(PyTypeObject* type, CacheEntry& entry) {
  const unsigned int version = type->tp_version_tag;
  const uint64_t generation = registry_generation;
  TypeInfo info = inspect(type);
  if (registry_in_use && info.kind != Kind::Tensor) info.registered = find_registered(type);
  // A type without a tag gets one from these look-ups, and is cached the next time. Another thread
  // may have registered meanwhile.
  if (version != 0 && generation == registry_generation) {
    const CacheEntry evicted = std::exchange(entry, {type, version, info});
  }
  return info;
}

}  // namespace

TypeInfo classify(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  if (abc_token && PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) && type != tensor_type()) {
    follow_abstract_classes();
  }
  CacheEntry& entry = cache[type->tp_version_tag % cache.size()];
  if (entry.type == type && entry.version == type->tp_version_tag) return entry.info;
  return inspect_and_cache(type, entry);
}

void forget_types(bool any, bool abstract) {
  registry_in_use = any;
  ++registry_generation;
  abc_token = abstract ? current_abc_token() : Ref();
  // Dropping a function can run any code, so that waits until the cache is empty.
  std::vector<Ref> dropped;
  for (CacheEntry& entry : cache) {
    entry.type = nullptr;
    if (entry.info.registered) dropped.push_back(std::move(entry.info.registered));
  }
}

bool any_registered() {
  return registry_in_use;
}

bool offers_protocol(PyObject* object, const TypeInfo& info) {
  if (info.declared || info.adapter) return true;
  for (const AttributeProtocol& protocol : attribute_protocols()) {
    if (!(info.possible & protocol.offer)) continue;
    const Ref value = optional_attr(object, protocol.name);
    if (value && value.get() != Py_None) return true;
  }
  return false;
}

}  // namespace tc
