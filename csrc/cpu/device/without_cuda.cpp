// Built in place of csrc/cuda/. The build recipe defines the reason.
#include "cpu/device/pool.h"

#include "why_no_cuda.h"

namespace tc {

Cuda* cuda_if_built() {
  return nullptr;
}

Pool* pool_if_built() {
  return nullptr;
}

const char* why_no_cuda() {
  return TC_WHY_NO_CUDA;
}

}  // namespace tc
