#include "cuda/compat/torch_cuda.h"

#include <c10/core/AllocatorConfig.h>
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

bool frees_in_stream_order() {
  return c10::cuda::CUDACachingAllocator::get()->name() == "cudaMallocAsync";
}

bool remembers_streams() {
  return c10::cuda::CUDACachingAllocator::get()->name() != "native" ||
         c10::CachingAllocator::AcceleratorAllocatorConfig::use_expandable_segments();
}

bool call_before_frees(void (*hook)(const void*)) {
  static const bool attached = [hook] {
    auto* allocator = c10::cuda::CUDACachingAllocator::get();
    if (allocator->name() != "native") return false;
    allocator->attachAllocatorTraceTracker([hook](const auto& entry) {
      if (entry.action_ == entry.FREE_REQUESTED) hook(reinterpret_cast<const void*>(entry.addr_));
    });
    return true;
  }();
  return attached;
}

void record_stream_with_allocator(const c10::DataPtr& memory, c10::cuda::CUDAStream stream) {
  // cudaMallocAsync warns if `stream` is the block's own stream, which we cannot ask beforehand.
  struct : c10::WarningHandler {
    void process(const c10::Warning&) override {}
  } silent;
  const c10::WarningUtils::WarningHandlerGuard guard(&silent);
  c10::cuda::CUDACachingAllocator::recordStream(memory, stream);
}

}  // namespace tc::cuda
