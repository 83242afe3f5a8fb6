// Built in place of csrc/cuda/.
#include "cpu/device/cuda.h"

namespace tc {

Cuda* cuda_if_built() {
  return nullptr;
}

}  // namespace tc
