// Checks a launch as a driver does, and queues its PTX.
#pragma once

#include "simulator/driver/modules.h"

namespace sim {

struct LaunchCall {
  ptx::Dim3 grid, block;
  size_t shared_bytes;
  cudaStream_t stream;
  void** arguments;
  void** extra = nullptr;  // the driver's other way to pass them
  bool cooperative = false;
};

// `bad_shape` is the error for a grid or block that no kernel can have, on which the runtime and
// the driver differ.
void launch(Function& function, const LaunchCall& call, Status bad_shape);

int function_attribute(const Function& function, CUfunction_attribute attribute, int device);
void set_function_attribute(Function& function, int attribute, int value, int device);
int blocks_per_multiprocessor(const Function& function, int threads, size_t dynamic_shared);

}  // namespace sim
