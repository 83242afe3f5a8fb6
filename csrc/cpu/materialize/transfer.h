// Many arrays on their way between the host and CUDA, through one pinned buffer.
#pragma once

#include "cpu/read/source.h"

#include <ATen/core/Tensor.h>

#include <vector>

namespace tc {

// Whether a copy of the tensor's bytes gives its values, and neither autograd nor a torch mode has
// to see the copy.
bool travels_as_bytes(const at::Tensor& tensor);

// One transfer to a device, for which the host does not wait. The device then copies each array
// into an allocation of its own. Views of the one block would save those copies, but each would
// keep all the others alive, and Tensor.record_stream() would ignore a storage made over a part.
class Upload {
 public:
  explicit Upload(c10::Device device) : device_(device) {}

  // First, for each array: a host tensor that travels as bytes, or a View, Parts or Lazy source.
  void add(Source source, ScalarType dtype);

  // Second, for each array: copies its values into the pinned buffer.
  void stage(size_t index);

  // Last. The tensors are in the order of add().
  std::vector<at::Tensor> send();

 private:
  struct Item {
    Source source;
    ScalarType dtype;
    Dims shape, strides;  // of the result, in elements
    int64_t offset;       // in the buffer, in bytes
  };

  const c10::Device device_;
  std::vector<Item> items_;
  int64_t bytes_ = 0;
  at::Tensor pinned_;
};

// Copies to the host, which waits once for each device. The results are not in the pinned buffer,
// so keeping them locks no pages.
class Download {
 public:
  // For a CUDA tensor that travels as bytes. The result has `dtype`.
  void add(const at::Tensor& tensor, ScalarType dtype);

  // The tensors are in the order of add().
  std::vector<at::Tensor> receive(const Request& request);

 private:
  struct Item {
    at::Tensor tensor;
    ScalarType dtype;
  };

  std::vector<Item> items_;
};

}  // namespace tc
