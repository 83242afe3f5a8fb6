// What we assume of torch's CUDA streams and allocator beyond their public interface.
#pragma once

#include <c10/core/Allocator.h>
#include <c10/cuda/CUDAStream.h>

namespace tc::cuda {

// Whether torch only wraps the stream. It numbers such a stream by its handle.
inline bool is_external(const c10::cuda::CUDAStream& stream) {
  return stream.id() != 0 && stream.id() == reinterpret_cast<c10::StreamId>(stream.stream());
}

// Whether recordStream protects the memory. It does nothing for other allocators' memory.
bool in_torch_allocator(const c10::DataPtr& memory);

// Whether the allocator reuses the block on `stream` only. Listing its segments is slow.
bool allocated_on(const c10::DataPtr& memory, cudaStream_t stream);

// Whether the allocator is cudaMallocAsync. It frees a block that other streams have used on a
// stream of its own, which it fails to join to a capture.
bool frees_in_stream_order();

// Whether the allocator may use the stream of an allocation long after it, as it frees the block or
// unmaps its segment.
bool remembers_streams();

// Has the allocator keep the block from reuse under the stream's work.
void record_stream_with_allocator(const c10::DataPtr& memory, c10::cuda::CUDAStream stream);

// Has the allocator call `hook` with the address of each block that is freed, before it marks the
// work of the block's streams. There can be one hook. False for an allocator that cannot do that.
bool call_before_frees(void (*hook)(const void*));

}  // namespace tc::cuda
