// What we assume of torch's CUDA streams and allocator beyond their public interface.
#pragma once

#include <c10/core/Allocator.h>
#include <c10/cuda/CUDAStream.h>

namespace tc::cuda {

// Whether torch only wraps the stream. The id of such a stream is its handle.
inline bool is_external(const c10::cuda::CUDAStream& stream) {
  return stream.id() != 0 && stream.id() == reinterpret_cast<c10::StreamId>(stream.stream());
}

// Whether recordStream protects the memory. It does nothing for other allocators' memory.
bool in_torch_allocator(const c10::DataPtr& memory);

// Whether the block was allocated on `stream`, and so is reused on no other. Slow: it takes a
// snapshot of all segments.
bool allocated_on(const c10::DataPtr& memory, cudaStream_t stream);

// Whether the allocator is cudaMallocAsync, which frees a block with recorded streams on a private
// stream, and fails to join that stream to a capture.
bool frees_in_stream_order();

// Whether the allocator may use a block's stream long after the allocation: cudaMallocAsync does to
// free the block, and expandable segments do to unmap it.
bool remembers_streams();

// Calls recordStream: the block is not reused before the stream's work is done.
void record_stream_with_allocator(const c10::DataPtr& memory, c10::cuda::CUDAStream stream);

// Has the allocator call `hook` with the address of each block that is freed, before it records
// events on the block's streams. Only the first hook counts. False if the allocator cannot do so.
bool call_before_frees(void (*hook)(const void*));

}  // namespace tc::cuda
