// What the Python package knows of a type: its library's quirks, and its registered functions.
#pragma once

#include "cpu/classify/protocol_table.h"
#include "cpu/core/python.h"

#include <memory>
#include <vector>

namespace tc {

// The package's record of that name, which explains the fields. Neither it nor they ever die.
struct Library {
  PyObject* record = nullptr;  // null only in kNoQuirks
  PyObject* adapt = nullptr;
  PyObject* adapt_shared = nullptr;
  PyObject* adapt_for_upload = nullptr;
  PyObject* current_stream = nullptr;
  PyObject* stream_of = nullptr;
  PyObject* allocation = nullptr;
  PyObject* memory_owner = nullptr;
  PyObject* before_host_access = nullptr;
  PyObject* plain_type = nullptr;
  PyObject* unit = nullptr;
  PyObject* blocks = nullptr;
  ProtocolSet skipped_protocols;
  bool protocols_agree = false;
  bool runs_user_code = false;
  bool never_written = false;
  bool tabular = false;
  bool is_container = false;  // it has a `container_kind`
  bool launches_on_default_stream = false;
  bool dlpack_loses_strides = false;
  bool dlpack_always_orders = false;
};

inline constexpr Library kNoQuirks{};

const Library& find_library(PyTypeObject* type);

// A borrowed reference to the package's record, which has more fields than C++ needs.
PyObject* record_of(const Library& library);

// The functions that are registered for a type, in the order in which they are tried.
struct Registered {
  struct Conversion {
    Ref function;
    Ref keywords;  // a tuple of the interned names that the function declares
  };
  std::vector<Conversion> conversions;
  std::vector<Ref> shapes;
};

// Null if there are none.
std::shared_ptr<const Registered> find_registered(PyTypeObject* type);

}  // namespace tc
