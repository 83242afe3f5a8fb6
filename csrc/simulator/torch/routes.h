// The ways in which a call of a CUDA operator gets its values. torch's wheels hold no PTX, so each
// way ends in a CPU kernel that works on the memory behind the device's addresses.
#pragma once

#include "simulator/torch/host_call.h"

namespace sim::operators {

struct DeviceCall {
  const Operator& op;
  const Values& arguments;
  // Runs torch's own CUDA kernel on the arguments, and returns its results.
  c10::function_ref<Values()> run_real;
};

// Returns the operator's results.
using Route = Values (*)(const DeviceCall&);

// Null if torch's kernel for that key can run as it is.
Route choose_route(const Operator& op, c10::DispatchKey key);

// Runs CUDA's kernel with its launches dropped, so that the checks, the results' types and strides
// and the allocations are CUDA's own, and queues the CPU's kernel. If CUDA's kernel turns out to
// read values back, the call goes on as `at_once`.
Values rehearsed(const DeviceCall& call);

// For a kernel that cannot be rehearsed, because it needs answers from a closed library. Learns
// the results' shapes from a run of the CPU's kernel on placeholders, and queues a second run.
Values shaped_on_host(const DeviceCall& call);

// For an operator that makes the host wait on a GPU too. Waits for the current stream and computes.
// The results still arrive in stream order.
Values at_once(const DeviceCall& call);

// For copy_ and resize_, whose transfers are carried out. Only a converting kernel is replaced.
Values with_real_copies(const DeviceCall& call);

// Raises NotImplementedError.
Values refused(const DeviceCall& call);

}  // namespace sim::operators
