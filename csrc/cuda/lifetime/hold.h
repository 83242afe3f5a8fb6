// Keeps device memory from reuse until the streams that use it are done. Dropping the owner is not
// safe before that, since a pool hands a freed block out at once. See docs/cuda-lifetimes.md.
#pragma once

#include "cpu/device/cuda.h"

namespace tc::cuda {

// As Cuda::hold and Cuda::record_stream.
Owner hold(DeviceIndex device);
void record_stream(const c10::Storage& storage, LastingStream stream);

}  // namespace tc::cuda
