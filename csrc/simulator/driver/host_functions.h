// Callbacks in a stream. As with a driver, they run on a thread of their own and may not call CUDA.
#pragma once

#include "simulator/driver/streams.h"

namespace sim {

void launch_host_function(cudaStream_t stream, std::function<void()> function);
// Refuses the call of that name if this thread is running a host function.
void check_not_in_host_function(const char* call);

}  // namespace sim
