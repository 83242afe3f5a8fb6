// Runs a CopyJob on the current device, and on torch's current stream.
#pragma once

#include "cuda/runtime.h"

namespace tc::cuda {

void gather(CopyJob job, DeviceIndex device);

}  // namespace tc::cuda
