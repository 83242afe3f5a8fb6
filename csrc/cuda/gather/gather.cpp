#include "cuda/gather/gather.h"

#include "cuda/gather/strided.h"

namespace tc::cuda {

void gather(CopyJob job, DeviceIndex device) {
  if (count_elements(job.shape) == 0) return;
  job.merge_axes();
  const int64_t size = item_size(job.from);
  if (job.moves_bits() && !job.swapped && job.shape.size() == 1 && job.src_strides[0] == size &&
      job.dst_strides[0] == size) {
    C10_CUDA_CHECK(cudaMemcpyAsync(job.dst, job.src, job.shape[0] * size, cudaMemcpyDefault,
                                   raw(current_stream(device))));
  } else {
    gather_strided(job, {c10::kCUDA, device});
  }
}

}  // namespace tc::cuda
