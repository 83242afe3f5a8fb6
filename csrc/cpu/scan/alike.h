// Host arrays that differ only in their address. One look at the first serves for all of them.
#pragma once

#include "cpu/copy/copier.h"
#include "cpu/read/source.h"

#include <ATen/core/Tensor.h>

namespace tc {

class AlikeArrays {
 public:
  // Whether the source is a plain ndarray or tensor that has elements, and has its view.
  static bool can_start_with(const Source& first);
  AlikeArrays(const Source& first, ScalarType to, bool keep_history);

  // The item's first element, or null if it is not like the first. No Python code runs.
  const char* data_of(PyObject* item) const;

  // As the loops of runs.h, for items of that shape.
  int64_t write(PyObject* const* items, int64_t count, IntArrayRef shape, char* dst);

 private:
  const char* ndarray_data(PyObject* item) const;
  const char* tensor_data(PyObject* item) const;

  CopyJob job_;  // without addresses
  const PyTypeObject* type_;
  Dims strides_;       // in the unit that the items count in; empty if they are C-contiguous
  int64_t reach_ = 0;  // of a tensor: the elements from its first to past its last
  int numpy_type_ = -1;
  bool keep_history_;
  std::optional<Copier> copier_;
};

// The items of a list or tuple, if each `is_accepted` and all are plain tensors with one dtype and
// shape, on the device that the result belongs on. Else empty.
std::vector<at::Tensor> alike_tensors(PyObject* data, bool (*is_accepted)(PyObject*),
                                      const Request& request);

// Stacks a list or tuple of such arrays, or of tensors with one dtype, device and shape that ATen
// has to see. Undefined for anything else, which is left to the scan.
at::Tensor stack_alike(PyObject* data, const Request& request);

}  // namespace tc
