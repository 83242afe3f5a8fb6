// Built in place of csrc/cuda/.
#include "cpu/device/pool.h"

namespace tc {

Cuda* cuda_if_built() {
  return nullptr;
}

Pool* pool_if_built() {
  return nullptr;
}

}  // namespace tc
