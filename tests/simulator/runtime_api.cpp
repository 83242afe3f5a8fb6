// The runtime calls that torch and the extension make.
#include <cstring>
#include <utility>

#include "model.h"

using namespace sim;

namespace {

thread_local cudaError_t last_error = cudaSuccess;

Event* own(cudaEvent_t event) {
  return reinterpret_cast<Event*>(event);
}

cudaError_t allocate_into(void** out, size_t size, cudaMemoryType type) {
  if (const cudaError_t status = unsafe_call()) return status;
  return (*out = allocate(size, type)) ? cudaSuccess : cudaErrorMemoryAllocation;
}

}  // namespace

// Defines an entry point from its parameters and a body that returns the status.
#define API(name, parameters, ...)                                      \
  extern "C" cudaError_t name parameters {                              \
    const Entry entry;                                                  \
    started = true;                                                     \
    const cudaError_t status = [&]() -> cudaError_t { __VA_ARGS__; }(); \
    if (status != cudaSuccess) last_error = status;                     \
    return status;                                                      \
  }

extern "C" cudaError_t cudaGetLastError() {
  const cudaError_t status = last_error;
  last_error = cudaSuccess;
  return status;
}

extern "C" cudaError_t cudaPeekAtLastError() {
  return last_error;
}

// clang-format off
API(cudaGetDeviceCount, (int* count), return put(count, kDevices))
API(cudaGetDevice, (int* device), return put(device, current_device()))
API(cudaSetDevice, (int device),
    if (device < 0 || device >= kDevices) return cudaErrorInvalidDevice;
    contexts().resize(std::max<size_t>(contexts().size(), 1));
    context_active[device] = true;
    return put(&contexts().back(), device))
API(cudaDriverGetVersion, (int* version), return put(version, CUDA_VERSION))
API(cudaGetDeviceProperties, (cudaDeviceProp* properties, int),
    *properties = {};
    std::strcpy(properties->name, "Simulated GPU");
    properties->major = 9;
    properties->totalGlobalMem = size_t{16} << 30;
    properties->multiProcessorCount = 4;
    properties->warpSize = 32;
    properties->maxThreadsPerBlock = properties->maxThreadsPerMultiProcessor = 1024;
    for (int i = 0; i < 3; ++i) properties->maxGridSize[i] = properties->maxThreadsDim[i] = 65535;
    return cudaSuccess)
API(cudaDeviceGetStreamPriorityRange, (int* low, int* high), put(low, 0); return put(high, -1))
API(cudaDeviceCanAccessPeer, (int* can, int, int), return put(can, 1))
API(cudaDeviceEnablePeerAccess, (int, unsigned), return cudaSuccess)
API(cudaDeviceSynchronize, (), return finish_device(current_device()))
API(cudaMemGetInfo, (size_t* free, size_t* total),
    put(free, size_t{16} << 30); return put(total, size_t{16} << 30))

API(cudaMalloc, (void** out, size_t size), return allocate_into(out, size, cudaMemoryTypeDevice))
API(cudaHostAlloc, (void** out, size_t size, unsigned),
    return allocate_into(out, size, cudaMemoryTypeHost))
API(cudaFree, (void* address), context_active[current_device()] = true; return release(address))
API(cudaFreeHost, (void* address), return release(address))
API(cudaHostGetDevicePointer, (void** out, void* address, unsigned),
    return find_block(address) ? put(out, address) : cudaErrorInvalidValue)
API(cudaPointerGetAttributes, (cudaPointerAttributes* out, const void* address),
    const Block* block = find_block(address);
    *out = {};
    out->type = block ? block->type : cudaMemoryTypeUnregistered;
    out->device = block ? block->device : cudaInvalidDeviceId;
    if (block) out->devicePointer = const_cast<void*>(address);
    return cudaSuccess)
API(cudaMemcpy, (void* dst, const void* src, size_t size, cudaMemcpyKind),
    return copy(dst, src, size, nullptr, true))
API(cudaMemcpyAsync, (void* dst, const void* src, size_t size, cudaMemcpyKind, cudaStream_t stream),
    return copy(dst, src, size, stream, false))
API(cudaMemcpyPeerAsync, (void* dst, int, const void* src, int, size_t size, cudaStream_t stream),
    return copy(dst, src, size, stream, false))
API(cudaMemsetAsync, (void* dst, int value, size_t size, cudaStream_t stream),
    return fill(dst, value, size, stream))

API(cudaStreamCreateWithPriority, (cudaStream_t* out, unsigned flags, int),
    return put(out, create_stream(flags)))
API(cudaStreamCreateWithFlags, (cudaStream_t* out, unsigned flags),
    return put(out, create_stream(flags)))
API(cudaStreamGetFlags, (cudaStream_t stream, unsigned* flags),
    return put(flags, stream_of(stream).blocking ? cudaStreamDefault : cudaStreamNonBlocking))
API(cudaStreamQuery, (cudaStream_t stream), return finish(stream, false))
API(cudaStreamSynchronize, (cudaStream_t stream), return finish(stream, true))
API(cudaStreamWaitEvent, (cudaStream_t stream, cudaEvent_t event, unsigned),
    return wait(stream, own(event)))
API(cudaEventCreateWithFlags, (cudaEvent_t* out, unsigned),
    note("create_event", current_device());
    return put(out, new Event{current_device(), {}, nullptr}))
API(cudaEventDestroy, (cudaEvent_t event), delete own(event); return cudaSuccess)
API(cudaEventRecord, (cudaEvent_t event, cudaStream_t stream), return record(own(event), stream))
API(cudaEventRecordWithFlags, (cudaEvent_t event, cudaStream_t stream, unsigned),
    return record(own(event), stream))
API(cudaEventQuery, (cudaEvent_t event), return finish(own(event), false))
API(cudaEventSynchronize, (cudaEvent_t event), return finish(own(event), true))

API(cudaThreadExchangeStreamCaptureMode, (cudaStreamCaptureMode* mode),
    std::swap(*mode, thread_capture_mode()); return cudaSuccess)
API(cudaStreamIsCapturing, (cudaStream_t stream, cudaStreamCaptureStatus* out),
    return capture_status(stream, out))
API(cudaStreamGetCaptureInfo,
    (cudaStream_t stream, cudaStreamCaptureStatus* out, unsigned long long* id, cudaGraph_t* graph,
     const cudaGraphNode_t**, const cudaGraphEdgeData**, size_t* dependencies),
    if (const Capture* capture = stream_of(stream).capture) {
      put(id, capture->id);
      put(graph, capture);
    }
    put(dependencies, 0);
    return capture_status(stream, out))
API(cudaStreamBeginCapture, (cudaStream_t stream, cudaStreamCaptureMode mode),
    return begin_capture(stream, mode))
API(cudaStreamEndCapture, (cudaStream_t stream, cudaGraph_t* graph),
    return end_capture(stream, reinterpret_cast<Capture**>(graph)))
API(cudaGraphGetNodes, (cudaGraph_t graph, cudaGraphNode_t*, size_t* count),
    return put(count, reinterpret_cast<Capture*>(graph)->work.size()))
API(cudaGraphInstantiateWithFlags, (cudaGraphExec_t* out, cudaGraph_t graph, unsigned long long),
    return put(out, graph))
API(cudaGraphLaunch, (cudaGraphExec_t graph, cudaStream_t stream),
    return enqueue(stream, "graph", [graph] {
      for (const Work& work : reinterpret_cast<Capture*>(graph)->work) work();
    }))
API(cudaGraphDestroy, (cudaGraph_t), return cudaSuccess)
API(cudaGraphExecDestroy, (cudaGraphExec_t), return cudaSuccess)

API(cudaGetDriverEntryPointByVersion,
    (const char* name, void** out, unsigned, unsigned long long, cudaDriverEntryPointQueryResult* result),
    cuGetProcAddress(name, out, 0, 0, nullptr);
    return put(result, cudaDriverEntryPointSuccess))
// clang-format on

// Lets a stream's work finish without the host asking for it.
extern "C" void sim_finish_stream(cudaStream_t stream) {
  const Entry entry;
  const auto mode = std::exchange(thread_capture_mode(), cudaStreamCaptureModeRelaxed);
  finish(stream, true);
  thread_capture_mode() = mode;
}
