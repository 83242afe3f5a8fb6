// Stage 1: what the type of an object says about how to read it.
#pragma once

#include "cpu/classify/library.h"

#include <cstdint>

namespace tc {

// How an object is read if it offers no protocol.
enum class Kind : uint8_t {
  Tensor,
  Ndarray,
  NumpyScalar,
  Capsule,
  Dict,
  Number,
  Sequence,
  Iterator,
  Unsupported,
};

struct TypeInfo {
  Kind kind = Kind::Unsupported;
  bool masked = false;     // an ndarray subclass with a `mask`
  ProtocolSet declared{};  // the protocols that the type defines
  ProtocolSet possible{};  // those, and the ones that an instance may add
  const Library* library = &kNoQuirks;
  std::shared_ptr<const Registered> registered{};

  bool has_conversions() const { return registered && !registered->conversions.empty(); }
};

TypeInfo classify(PyTypeObject* type);

inline TypeInfo classify(PyObject* object) {
  return classify(Py_TYPE(object));
}

// The registry has changed. `any` says whether it has entries, and `abstract` whether one is for an
// abstract base class, whose subclasses can change without a change to any type.
void forget_types(bool any, bool abstract);
bool any_registered();

// The value of the protocol's attribute. Null if the object has none, or has None.
Ref ask_for(PyObject* object, Protocol protocol);

// Whether `object` has any protocol. It runs no property that the type defines.
bool offers_protocol(PyObject* object, const TypeInfo& info);

}  // namespace tc
