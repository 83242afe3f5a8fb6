// Stage 1: what the type of an object says about how to read it.
#pragma once

#include "cpu/core/python.h"

#include <cstdint>

namespace tc {

// How an object is read if it offers none of the protocols below.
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

enum Offer : uint8_t {
  kCudaArrayInterface = 1 << 0,
  kArrayInterface = 1 << 1,
  kBuffer = 1 << 2,
  kDlpack = 1 << 3,
  kArrayStruct = 1 << 4,
  kArrayMethod = 1 << 5,
  kArrowArray = 1 << 6,
  kArrowStream = 1 << 7,
};

struct TypeInfo {
  Kind kind = Kind::Unsupported;
  uint8_t declared = 0;         // the protocols that the type defines
  uint8_t possible = 0;         // those, and the ones that an instance may add
  bool immutable = false;       // never to be written, whatever its protocols say
  bool masked = false;          // an ndarray subclass with a `mask`
  PyObject* adapter = nullptr;  // a function of tensorconv_ext._adapters, which never dies
  Ref registered{};             // the Functions of tensorconv_ext._registry, if any apply
};

TypeInfo classify(PyObject* object);

// The registry has changed. `any` says whether it has entries, and `abstract` whether one is for an
// abstract base class, whose subclasses can change without a change to any type.
void forget_types(bool any, bool abstract);
bool any_registered();

// Whether `object` has any protocol. It runs no property that the type defines.
bool offers_protocol(PyObject* object, const TypeInfo& info);

}  // namespace tc
