// Runs a CopyJob on the current device.
#pragma once

#include "cuda/runtime.h"

namespace tc::cuda {

void gather(CopyJob job, Stream stream);

}  // namespace tc::cuda
