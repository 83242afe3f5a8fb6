#include "cuda/compat/torch_cuda.h"

#include <c10/cuda/CUDACachingAllocator.h>

namespace tc::cuda {

bool in_torch_allocator(const c10::DataPtr& memory) {
  auto* allocator = c10::cuda::CUDACachingAllocator::get();
  // A pluggable allocator may ignore recordStream.
  return memory.get_deleter() == allocator->raw_deleter() && allocator->name() != "pluggable";
}

bool allocated_on(const c10::DataPtr& memory, cudaStream_t stream) {
  auto* allocator = c10::cuda::CUDACachingAllocator::get();
  if (allocator->name() != "native") return false;
  const auto address = reinterpret_cast<uintptr_t>(memory.get());
  for (const auto& segment : allocator->snapshot({0, 0}, false).segments) {
    if (address - segment.address < segment.total_size) return segment.stream == stream;
  }
  return false;
}

}  // namespace tc::cuda
