// The fields that __array_interface__ and __cuda_array_interface__ have in common.
#pragma once

#include "cpu/compat/cpython.h"
#include "cpu/core/error.h"
#include "cpu/read/source.h"

namespace tc {

class InterfaceDict {
 public:
  // `dict` is the source's object itself, or what its attribute gave. Raises if it has a mask.
  InterfaceDict(Source& source, const char* protocol, Ref dict);

  // Null if the key is absent or None.
  Ref optional(PyObject* key) const;
  Ref required(PyObject* key) const;
  int64_t integer(PyObject* key, PyObject* value) const;
  uintptr_t address(PyObject* key, PyObject* value) const;

  // Reads typestr, descr, shape and strides.
  void read_layout() const;

  // Reads `data` as (pointer, read-only).
  void read_pointer(PyObject* pair) const;

  // Whether the dict was made for this call, so that nothing else refers to it.
  bool fresh() const { return has_no_other_references(dict_.get()); }

  // The object together with its dict, which may be what holds the memory. Null for a bare dict.
  Ref memory_owner() const;

  template <class... Parts>
  [[noreturn]] void malformed(PyObject* key, PyObject* value, const Parts&... why) const {
    refuse(PyExc_ValueError, field(key), " is ", brief_repr(value), ", ", why...);
  }

 private:
  std::string field(PyObject* key) const;
  Dims integers(PyObject* key, PyObject* value) const;
  void read_typestr() const;
  bool bare() const { return dict_.get() == source_.object(); }

  Source& source_;
  Ref dict_;
};

// Whether a dict has every key that an interface needs, or any of them.
bool is_interface(PyObject* dict);
bool resembles_interface(PyObject* dict);

// Tells the two kinds of bare dict apart, without starting the CUDA driver.
bool describes_device_memory(PyObject* dict);

}  // namespace tc
