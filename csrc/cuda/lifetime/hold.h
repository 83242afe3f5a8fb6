// Keeps memory from reuse until the device is done with it. A pool reuses a freed block at once.
#pragma once

#include "cpu/device/cuda.h"

namespace tc::cuda {

// As Cuda::hold and Cuda::record_stream.
Owner hold(DeviceIndex device);
void record_stream(const c10::Storage& storage, LastingStream stream);

}  // namespace tc::cuda
