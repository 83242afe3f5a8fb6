// The launch of the gather kernel. Only this goes through nvcc.
#pragma once

#include "cuda/gather_body.h"

#include <cuda_runtime_api.h>

namespace tc::cuda {

cudaError_t launch_gather(const GatherArgs& args, cudaStream_t stream);

}  // namespace tc::cuda
