// The seam to CUDA for other libraries' use of torch's allocator and streams. csrc/cuda/ implements
// it; without_cuda.cpp stands in where that is not built.
#pragma once

#include "cpu/device/cuda.h"

#include <ATen/core/Tensor.h>

#include <chrono>

namespace tc {

class Pool {
 public:
  // Bytes of torch's allocator that are safe to use on `stream` at once.
  virtual at::Tensor allocate(DeviceIndex device, Stream stream, int64_t bytes) = 0;

  // Keeps a stream of allocations alive for good, if the allocator would use it after their end.
  // It needs the GIL.
  virtual void keep_stream(LastingStream stream) = 0;

  // Keeps a block from reuse under the work that `stream` has queued now. It does nothing at
  // exit or in a forked child.
  virtual void keep_back(const at::Tensor& block, LastingStream stream) = 0;

  // Makes the stream's later work late, so that a missing wait for it shows.
  virtual void delay(DeviceIndex device, Stream stream, std::chrono::milliseconds time) = 0;

 protected:
  ~Pool() = default;
};

// Null in a build without CUDA.
Pool* pool_if_built();

}  // namespace tc
