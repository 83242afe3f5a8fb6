#include "cpu/classify/classify.h"

#include "cpu/core/numpy.h"
#include "cpu/core/torch_python.h"

#include <array>
#include <cstring>
#include <string_view>

namespace tc {
namespace {

struct AttributeProtocol {
  Offer offer;
  PyObject* name;
};

const std::array<AttributeProtocol, 5>& attribute_protocols() {
  static const std::array<AttributeProtocol, 5> protocols{{
      {kCudaArrayInterface, TC_NAME("__cuda_array_interface__")},
      {kArrayInterface, TC_NAME("__array_interface__")},
      {kDlpack, TC_NAME("__dlpack__")},
      {kArrayStruct, TC_NAME("__array_struct__")},
      {kArrayMethod, TC_NAME("__array__")},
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
std::array<CacheEntry, 256> cache;

}  // namespace

TypeInfo classify(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  const unsigned int version = type->tp_version_tag;
  CacheEntry& entry = cache[version % cache.size()];
  if (entry.type == type && entry.version == version) return entry.info;

  // A type without a tag gets one from these look-ups, and is cached the next time.
  const TypeInfo info = inspect(type);
  if (version != 0) entry = {type, version, info};
  return info;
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
