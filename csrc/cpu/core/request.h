// What the caller asked for. Every public constructor is a set of these options.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>
#include <c10/util/ArrayRef.h>

#include <optional>

namespace tc {

enum class Copy : uint8_t {
  IfNeeded,
  Always,
  Never,
  OnlyToProtect,  // a layout that cannot be shared is refused, but read-only memory may be copied
};

struct Request {
  std::optional<c10::ScalarType> dtype;
  std::optional<c10::Device> device;
  std::optional<bool> requires_grad;
  std::optional<c10::IntArrayRef> stride;  // in elements
  Copy copy = Copy::IfNeeded;
  bool strict = false;
  bool sync = true;
  bool protect_readonly = true;
  bool follow_default_device = true;
  bool keep_history = true;
  bool pin_memory = false;
  bool reinterpret_bytes = false;  // `dtype` says what untyped bytes hold
  bool writable = false;           // writes must reach the source
  bool as_index = false;           // masks keep their dtype, and all else becomes int64
  bool unit_range = false;         // uint8 pixels become floats from 0 to 1
  bool shared_memory = false;  // a new host tensor is allocated where other processes can map it
  bool shape_only = false;     // with dry_run: a declared shape stands in for a conversion
  bool dry_run = false;        // explain(): consume nothing and order no stream

  // The dtype of the result, for data whose own is `natural`.
  c10::ScalarType dtype_for(c10::ScalarType natural) const {
    const bool mask = natural == c10::ScalarType::Bool || natural == c10::ScalarType::Byte;
    return dtype.value_or(as_index && !mask ? c10::ScalarType::Long : natural);
  }
};

}  // namespace tc
