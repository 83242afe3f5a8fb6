#include "cuda/gather_kernel.h"

#include <algorithm>

namespace tc::cuda {

constexpr int kThreadsPerBlock = 256;
constexpr int64_t kMostBlocks = 1 << 16;

template <bool Casts>
__global__ void __launch_bounds__(kThreadsPerBlock) gather_kernel(const GatherArgs args) {
  gather_thread<Casts>(args, int64_t{blockIdx.x} * blockDim.x + threadIdx.x,
                       int64_t{gridDim.x} * blockDim.x);
}

cudaError_t launch_gather(const GatherArgs& args, cudaStream_t stream) {
  constexpr int64_t kPerBlock = kThreadsPerBlock * kGatherUnroll;
  const auto blocks =
      static_cast<unsigned>(std::min((args.count - 1) / kPerBlock + 1, kMostBlocks));
  void* arguments[] = {const_cast<GatherArgs*>(&args)};
  // This form returns the launch's own status, not an earlier error of someone else's.
  return cudaLaunchKernel(args.casts ? gather_kernel<true> : gather_kernel<false>, blocks,
                          kThreadsPerBlock, arguments, 0, stream);
}

}  // namespace tc::cuda
