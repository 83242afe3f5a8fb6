// The runtime calls that torch, CuPy and the extension make.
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

// Defines an entry point that needs no context, from its parameters and a body that returns the
// status.
#define PLAIN_API(name, parameters, ...)                                \
  extern "C" cudaError_t name parameters {                              \
    const Entry entry;                                                  \
    started = true;                                                     \
    const cudaError_t status = [&]() -> cudaError_t { __VA_ARGS__; }(); \
    if (status != cudaSuccess) last_error = status;                     \
    return status;                                                      \
  }

// Any call that is not known to do without a context creates one.
#define API(name, parameters, ...) PLAIN_API(name, parameters, use_context(); __VA_ARGS__)

extern "C" cudaError_t cudaGetLastError() {
  const cudaError_t status = last_error;
  last_error = cudaSuccess;
  return status;
}

extern "C" cudaError_t cudaPeekAtLastError() {
  return last_error;
}

// clang-format off
PLAIN_API(cudaGetDeviceCount, (int* count), return put(count, kDevices))
PLAIN_API(cudaGetDevice, (int* device), return put(device, current_device()))
PLAIN_API(cudaSetDevice, (int device),
    if (device < 0 || device >= kDevices) return cudaErrorInvalidDevice;
    contexts().resize(std::max<size_t>(contexts().size(), 1));
    activate(device);
    return put(&contexts().back(), device))
PLAIN_API(cudaDriverGetVersion, (int* version), return put(version, CUDA_VERSION))
PLAIN_API(cudaGetDeviceProperties, (cudaDeviceProp* properties, int),
    *properties = {};
    std::strcpy(properties->name, "Simulated GPU");
    properties->major = 9;
    properties->totalGlobalMem = kDeviceMemory;
    properties->multiProcessorCount = 4;
    properties->warpSize = 32;
    properties->maxThreadsPerBlock = properties->maxThreadsPerMultiProcessor = 1024;
    for (int i = 0; i < 3; ++i) properties->maxGridSize[i] = properties->maxThreadsDim[i] = 65535;
    return cudaSuccess)
// CUDA 12's record is laid out as 13's up to the compute capability, and is the larger one.
PLAIN_API(cudaGetDeviceProperties_v2, (cudaDeviceProp* properties, int device),
    cudaDeviceProp known;
    cudaGetDeviceProperties(&known, device);
    std::memset(properties, 0, sizeof(known));
    std::memcpy(properties, &known, offsetof(cudaDeviceProp, minor) + sizeof(known.minor));
    return cudaSuccess)
PLAIN_API(cudaDeviceGetAttribute, (int* out, cudaDeviceAttr attribute, int device),
    return cudaError_t(cuDeviceGetAttribute(out, CUdevice_attribute(attribute), device)))
API(cudaDeviceGetStreamPriorityRange, (int* low, int* high), put(low, 0); return put(high, -1))
PLAIN_API(cudaDeviceCanAccessPeer, (int* can, int, int), return put(can, 1))
API(cudaDeviceEnablePeerAccess, (int, unsigned), return cudaSuccess)
API(cudaDeviceSynchronize, (), return finish_device(current_device()))
API(cudaMemGetInfo, (size_t* free, size_t* total),
    put(free, free_memory(current_device())); return put(total, kDeviceMemory))

API(cudaMalloc, (void** out, size_t size), return allocate_into(out, size, cudaMemoryTypeDevice))
API(cudaHostAlloc, (void** out, size_t size, unsigned),
    return allocate_into(out, size, cudaMemoryTypeHost))
API(cudaMallocManaged, (void** out, size_t size, unsigned),
    return allocate_into(out, size, cudaMemoryTypeManaged))
API(cudaHostRegister, (void* address, size_t size, unsigned),
    register_host(address, size); return cudaSuccess)
API(cudaHostUnregister, (void* address), return release(address))
API(cudaFree, (void* address), return release(address))
API(cudaFreeHost, (void* address), return release(address))
API(cudaHostGetDevicePointer, (void** out, void* address, unsigned),
    return find_block(address) ? put(out, address) : cudaErrorInvalidValue)
API(cudaPointerGetAttributes, (cudaPointerAttributes* out, const void* address),
    const Block* block = find_block(address);
    // CUDA 12's record ends after these fields.
    out->devicePointer = out->hostPointer = nullptr;
    out->type = block ? block->type : cudaMemoryTypeUnregistered;
    out->device = block ? block->device : cudaInvalidDeviceId;
    if (block) out->devicePointer = const_cast<void*>(address);
    return cudaSuccess)
API(cudaMemcpy, (void* dst, const void* src, size_t size, cudaMemcpyKind),
    return copy(dst, src, size, nullptr, true))
API(cudaMemcpyAsync, (void* dst, const void* src, size_t size, cudaMemcpyKind, cudaStream_t stream),
    return copy(dst, src, size, stream, false))
API(cudaMemcpy2D,
    (void* dst, size_t dst_pitch, const void* src, size_t src_pitch, size_t width, size_t rows,
     cudaMemcpyKind),
    return copy_rows(dst, dst_pitch, src, src_pitch, width, rows, nullptr, true))
API(cudaMemcpy2DAsync,
    (void* dst, size_t dst_pitch, const void* src, size_t src_pitch, size_t width, size_t rows,
     cudaMemcpyKind, cudaStream_t stream),
    return copy_rows(dst, dst_pitch, src, src_pitch, width, rows, stream, false))
API(cudaMemcpyPeer, (void* dst, int, const void* src, int, size_t size),
    return copy(dst, src, size, nullptr, false))
API(cudaMemcpyPeerAsync, (void* dst, int, const void* src, int, size_t size, cudaStream_t stream),
    return copy(dst, src, size, stream, false))
API(cudaMemset, (void* dst, int value, size_t size), return fill(dst, value, size, nullptr))
API(cudaMemsetAsync, (void* dst, int value, size_t size, cudaStream_t stream),
    return fill(dst, value, size, stream))

API(cudaStreamCreate, (cudaStream_t* out), return put(out, create_stream(0)))
API(cudaStreamDestroy, (cudaStream_t stream), return put(&stream_of(stream).destroyed, true))
API(cudaStreamGetPriority, (cudaStream_t, int* priority), return put(priority, 0))
API(cudaLaunchHostFunc, (cudaStream_t stream, cudaHostFn_t function, void* argument),
    return enqueue(stream, "host_function", [=] { run_callback([=] { function(argument); }); }))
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
    return put(out, new Event{current_device(), {}}))
API(cudaEventCreate, (cudaEvent_t* out), return cudaEventCreateWithFlags(out, 0))
API(cudaEventDestroy, (cudaEvent_t event), delete own(event); return cudaSuccess)
API(cudaEventRecord, (cudaEvent_t event, cudaStream_t stream), return record(own(event), stream))
API(cudaEventRecordWithFlags, (cudaEvent_t event, cudaStream_t stream, unsigned),
    return record(own(event), stream))
API(cudaEventQuery, (cudaEvent_t event), return finish(own(event), false))
API(cudaEventSynchronize, (cudaEvent_t event), return finish(own(event), true))
API(cudaEventElapsedTime, (float* out, cudaEvent_t start, cudaEvent_t end),
    return put(out, own(end)->milliseconds - own(start)->milliseconds))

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
API(cudaGraphInstantiate, (cudaGraphExec_t* out, cudaGraph_t graph, unsigned long long),
    return put(out, graph))
API(cudaGraphUpload, (cudaGraphExec_t, cudaStream_t), return cudaSuccess)
API(cudaGraphLaunch, (cudaGraphExec_t graph, cudaStream_t stream),
    return enqueue(stream, "graph", [graph] {
      for (const Work& work : reinterpret_cast<Capture*>(graph)->work) work();
    }))
API(cudaGraphDestroy, (cudaGraph_t), return cudaSuccess)
API(cudaGraphExecDestroy, (cudaGraphExec_t), return cudaSuccess)

PLAIN_API(cudaGetDriverEntryPointByVersion,
    (const char* name, void** out, unsigned, unsigned long long, cudaDriverEntryPointQueryResult* result),
    cuGetProcAddress(name, out, 0, 0, nullptr);
    return put(result, cudaDriverEntryPointSuccess))
// clang-format on

// CuPy's wheel has a runtime of its own, and leaves "not ready" as that runtime's last error. The
// relinked module calls these two in place of the queries, so that torch does not find the error.
extern "C" cudaError_t sim_event_query(cudaEvent_t event) {
  const cudaError_t before = last_error, status = cudaEventQuery(event);
  last_error = before;
  return status;
}

extern "C" cudaError_t sim_stream_query(cudaStream_t stream) {
  const cudaError_t before = last_error, status = cudaStreamQuery(stream);
  last_error = before;
  return status;
}

// Lets a stream's work finish without the host asking for it.
extern "C" void sim_finish_stream(cudaStream_t stream) {
  const Entry entry;
  const auto mode = std::exchange(thread_capture_mode(), cudaStreamCaptureModeRelaxed);
  finish(stream, true);
  thread_capture_mode() = mode;
}
