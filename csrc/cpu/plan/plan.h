// Stage 3: share, copy or refuse. Every rule on that lives here, and none has a side effect.
#pragma once

#include "cpu/read/source.h"

#include <ATen/core/Tensor.h>

namespace tc {

enum class Why : uint8_t {
  // to share
  Unchanged,
  Describable,
  CopyOnWrite,
  Promised,
  Empty,
  // to copy
  ProducerCopy,  // shares what the producer has copied
  Requested,
  PythonData,
  Dtype,
  Device,
  Stride,
  Swapped,
  Misaligned,
  NegativeStride,
  OddStride,
  NoOwner,
  LooseBools,
  LooseOrder,
  ReadOnly,
};

struct Plan {
  ScalarType dtype;
  c10::Device device;
  Why why = Why::Describable;
  size_t axis = 0;  // of the stride at fault

  // Whether the result uses the memory that was read.
  bool shares_view() const { return why <= Why::ProducerCopy; }
  // Whether that memory is the source's.
  bool aliases() const { return why < Why::ProducerCopy; }
};

// `device` is where the result goes. Each raises if the request cannot be met.
Plan plan_view(const Source& source, const Request& request, c10::Device device);
Plan plan_tensor(const Source& source, const Request& request, c10::Device device);

// Python data is always copied. This refuses it before anything is consumed.
void admit_python_data(const Source& source, const Request& request);

// Whether memory with these strides, in multiples of `unit`, has to be copied to get the requested
// ones. Raises if no copy can have them.
bool needs_restride(const Request& request, IntArrayRef shape, IntArrayRef strides, int64_t unit);

// Raises unless the result of a cast, or of Python data, can have this dtype.
void check_target_dtype(ScalarType dtype);
void check_requires_grad(const Request& request, ScalarType dtype);

// The cause of the plan, as a clause about the source: "its stride on axis 2 is negative".
std::string reason(const Plan& plan, const Source& source);

// Why an object is not converted, and the way out.
std::string why_unsupported(PyObject* object);

}  // namespace tc
