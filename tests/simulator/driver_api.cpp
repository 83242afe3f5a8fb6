// The driver calls that CuPy, Numba and torch make, but for those on kernels.
#include <dlfcn.h>

#include <cstdio>
#include <cstring>

#include "model.h"

using namespace sim;

namespace {

char context_handles[kDevices];

CUcontext context_of(int device) {
  return reinterpret_cast<CUcontext>(&context_handles[device]);
}

int device_of(CUcontext context) {
  return context ? reinterpret_cast<char*>(context) - context_handles : current_device();
}

void* bytes(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);
}

int pointer_attribute(void* out, CUpointer_attribute attribute, CUdeviceptr address) {
  const Block* block = find_block(bytes(address));
  if (!block) return CUDA_ERROR_INVALID_VALUE;
  auto* number = static_cast<unsigned*>(out);
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return put(number,
                 block->type == cudaMemoryTypeHost ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return put(number, block->type == cudaMemoryTypeManaged);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return put(number, block->device);
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return put(static_cast<CUcontext*>(out), context_of(block->device));
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return put(static_cast<CUdeviceptr*>(out), address);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return put(static_cast<CUdeviceptr*>(out), block->address);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return put(static_cast<size_t*>(out), block->size);
    default:
      return CUDA_ERROR_NOT_SUPPORTED;
  }
}

int device_attribute(CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return 9;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return 4;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
      return 32;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return 1024;
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
      return 1;
    default:
      return 0;
  }
}

CUresult not_simulated() {
  return CUDA_ERROR_NOT_SUPPORTED;
}

}  // namespace

#define API DRIVER_API

extern "C" CUresult cuGetProcAddress(const char* name, void** out, int, cuuint64_t,
                                     CUdriverProcAddressQueryResult* result) {
  static void* const self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  *out = dlsym(self, name);
  if (!*out) *out = dlsym(self, (std::string(name) + "_v2").c_str());
  if (!*out) *out = reinterpret_cast<void*>(not_simulated);
  return static_cast<CUresult>(put(result, CU_GET_PROC_ADDRESS_SUCCESS));
}

// clang-format off
API(cuInit, (unsigned), return put(&started, true))
// NVRTC crashes on a driver without this symbol. It copes with a refusal.
API(cuGetExportTable, (const void** out, const CUuuid*),
    put(out, nullptr); return CUDA_ERROR_NOT_SUPPORTED)
API(cuDriverGetVersion, (int* version), return put(version, CUDA_VERSION))
API(cuGetErrorName, (CUresult, const char** name), return put(name, "CUDA_ERROR_SIMULATED"))
API(cuGetErrorString, (CUresult, const char** text), return put(text, "simulated error"))
API(cuDeviceGetCount, (int* count), return put(count, kDevices))
API(cuDeviceGet, (CUdevice* device, int ordinal), return put(device, ordinal))
API(cuDeviceGetName, (char* name, int size, CUdevice),
    std::snprintf(name, size, "Simulated GPU"); return CUDA_SUCCESS)
API(cuDeviceGetUuid, (CUuuid* uuid, CUdevice device),
    std::memset(uuid, device + 1, sizeof(*uuid)); return CUDA_SUCCESS)
API(cuDeviceGetAttribute, (int* out, CUdevice_attribute attribute, CUdevice),
    return put(out, device_attribute(attribute)))
API(cuDevicePrimaryCtxRetain, (CUcontext* out, CUdevice device),
    activate(device); return put(out, context_of(device)))
API(cuDevicePrimaryCtxRelease, (CUdevice), return CUDA_SUCCESS)
API(cuDevicePrimaryCtxGetState, (CUdevice device, unsigned* flags, int* active),
    put(flags, 0); return put(active, context_active[device]))

API(cuCtxGetCurrent, (CUcontext* out),
    return put(out, contexts().empty() ? nullptr : context_of(current_device())))
API(cuCtxSetCurrent, (CUcontext context),
    if (!contexts().empty()) contexts().pop_back();
    if (context) contexts().push_back(device_of(context));
    return CUDA_SUCCESS)
API(cuCtxPushCurrent, (CUcontext context),
    contexts().push_back(device_of(context)); return CUDA_SUCCESS)
API(cuCtxPopCurrent, (CUcontext* out),
    if (contexts().empty()) return CUDA_ERROR_INVALID_CONTEXT;
    put(out, context_of(current_device()));
    contexts().pop_back();
    return CUDA_SUCCESS)
API(cuCtxGetDevice, (CUdevice* out),
    return contexts().empty() ? cudaErrorDeviceUninitialized : put(out, current_device()))
API(cuCtxSynchronize, (), return finish_device(current_device()))

API(cuMemGetInfo, (size_t* free, size_t* total), return cudaMemGetInfo(free, total))
API(cuMemAlloc, (CUdeviceptr* out, size_t size),
    return cudaMalloc(reinterpret_cast<void**>(out), size))
API(cuMemAllocManaged, (CUdeviceptr* out, size_t size, unsigned),
    return put(out, allocate(size, cudaMemoryTypeManaged)))
API(cuMemHostAlloc, (void** out, size_t size, unsigned), return cudaHostAlloc(out, size, 0))
API(cuMemAllocHost, (void** out, size_t size), return cudaHostAlloc(out, size, 0))
API(cuMemHostRegister, (void* address, size_t size, unsigned),
    register_host(address, size); return CUDA_SUCCESS)
API(cuMemHostUnregister, (void* address), return release(address))
API(cuMemHostGetDevicePointer, (CUdeviceptr* out, void* address, unsigned),
    return put(out, address))
API(cuMemFree, (CUdeviceptr address), return release(bytes(address)))
API(cuMemFreeHost, (void* address), return release(address))
API(cuMemGetAddressRange, (CUdeviceptr* base, size_t* size, CUdeviceptr address),
    const Block* block = find_block(bytes(address));
    if (!block) return CUDA_ERROR_NOT_FOUND;
    put(base, block->address);
    return put(size, block->size))
API(cuPointerGetAttribute, (void* out, CUpointer_attribute attribute, CUdeviceptr address),
    return pointer_attribute(out, attribute, address))
API(cuPointerGetAttributes,
    (unsigned count, CUpointer_attribute* attributes, void** out, CUdeviceptr address),
    if (!started) return CUDA_ERROR_NOT_INITIALIZED;
    for (unsigned i = 0; i < count; ++i) pointer_attribute(out[i], attributes[i], address);
    return CUDA_SUCCESS)

API(cuMemcpyHtoD, (CUdeviceptr dst, const void* src, size_t size),
    return copy(bytes(dst), src, size, nullptr, true))
API(cuMemcpyDtoH, (void* dst, CUdeviceptr src, size_t size),
    return copy(dst, bytes(src), size, nullptr, true))
API(cuMemcpyDtoD, (CUdeviceptr dst, CUdeviceptr src, size_t size),
    return copy(bytes(dst), bytes(src), size, nullptr, false))
API(cuMemcpyHtoDAsync, (CUdeviceptr dst, const void* src, size_t size, CUstream stream),
    return copy(bytes(dst), src, size, stream, false))
API(cuMemcpyDtoHAsync, (void* dst, CUdeviceptr src, size_t size, CUstream stream),
    return copy(dst, bytes(src), size, stream, false))
API(cuMemcpyDtoDAsync, (CUdeviceptr dst, CUdeviceptr src, size_t size, CUstream stream),
    return copy(bytes(dst), bytes(src), size, stream, false))

API(cuMemcpyAsync, (CUdeviceptr dst, CUdeviceptr src, size_t size, CUstream stream),
    return copy(bytes(dst), bytes(src), size, stream, false))
API(cuMemsetD8, (CUdeviceptr dst, unsigned char value, size_t size),
    return fill(bytes(dst), value, size, nullptr))
API(cuMemsetD8Async, (CUdeviceptr dst, unsigned char value, size_t size, CUstream stream),
    return fill(bytes(dst), value, size, stream))

API(cuStreamCreate, (CUstream* out, unsigned flags), return put(out, create_stream(flags)))
API(cuStreamCreateWithPriority, (CUstream* out, unsigned flags, int),
    return put(out, create_stream(flags)))
API(cuStreamGetFlags, (CUstream stream, unsigned* flags), return cudaStreamGetFlags(stream, flags))
API(cuStreamGetCtx, (CUstream stream, CUcontext* out),
    return put(out, context_of(stream_of(stream).device)))
API(cuCtxGetStreamPriorityRange, (int* low, int* high),
    return cudaDeviceGetStreamPriorityRange(low, high))
API(cuStreamDestroy, (CUstream stream), return put(&stream_of(stream).destroyed, true))
API(cuStreamQuery, (CUstream stream), return finish(stream, false))
API(cuStreamSynchronize, (CUstream stream), return finish(stream, true))
API(cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned),
    return cudaStreamWaitEvent(stream, event, 0))
API(cuEventCreate, (CUevent* out, unsigned), return cudaEventCreateWithFlags(out, 0))
API(cuEventDestroy, (CUevent event), return cudaEventDestroy(event))
API(cuEventRecord, (CUevent event, CUstream stream), return cudaEventRecord(event, stream))
API(cuEventElapsedTime, (float* out, CUevent start, CUevent end),
    return cudaEventElapsedTime(out, start, end))
API(cuEventQuery, (CUevent event), return finish(reinterpret_cast<Event*>(event), false))
API(cuEventSynchronize, (CUevent event), return cudaEventSynchronize(event))
// clang-format on
