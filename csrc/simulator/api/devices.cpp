// Calls on devices and contexts.
#include <cstdio>
#include <map>

#include "simulator/driver/device.h"
#include "simulator/driver/entry_points.h"
#include "simulator/driver/memory.h"
#include "simulator/driver/pools.h"
#include "simulator/driver/scheduler.h"

using namespace sim;

namespace {

void set_device(int device) {
  require_device(device);
  activate(device);
  if (contexts().empty()) contexts().push_back(device);
  contexts().back() = device;
}

void set_peer_access(int peer, bool enabled) {
  require_device(peer);
  require(peer != current_device(), cudaErrorInvalidDevice);
  bool& access = peer_access(current_device(), peer);
  require(access != enabled,
          enabled ? cudaErrorPeerAccessAlreadyEnabled : cudaErrorPeerAccessNotEnabled);
  access = enabled;
}

void can_access_peer(int* can, int device, int peer) {
  require_device(device);
  require_device(peer);
  put(can, device != peer);
}

void wait_for_device(int device) {
  synchronize_device(device);
  trim_pools(device);
}

void write_bus_id(char* text, int size, int device) {
  const int bus = device_attribute(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, device);
  std::snprintf(text, size, "0000:%02x:00.0", bus);
}

void find_by_bus_id(int* device, const char* text) {
  unsigned domain = 0, bus = 0;
  require(std::sscanf(text, "%x:%x", &domain, &bus) == 2);
  require_device(static_cast<int>(bus) - 1);
  put(device, bus - 1);
}

// They are only reported back.
size_t& limit(int which) {
  static auto& limits = lasting<std::map<std::pair<int, int>, size_t>>();
  const size_t usual = which == CU_LIMIT_STACK_SIZE ? 1 << 10 : 8 << 20;
  return limits.try_emplace({current_device(), which}, usual).first->second;
}

}  // namespace

// clang-format off
DRIVER(cuInit, Start, (unsigned), )
DRIVER(cuDriverGetVersion, Nothing, (int* version), put(version, kDriverVersion))
RUNTIME(cudaDriverGetVersion, Nothing, (int* version), put(version, kDriverVersion))
DRIVER(cuDeviceGetCount, Start, (int* count), put(count, visible_devices()))
RUNTIME(cudaGetDeviceCount, Start, (int* count), put(count, visible_devices()))
DRIVER(cuDeviceGet, Start, (CUdevice* out, int device), require_device(device); put(out, device))
RUNTIME(cudaGetDevice, Start, (int* device), put(device, current_device()))
RUNTIME(cudaSetDevice, Start, (int device), set_device(device))
RUNTIME(cudaSetDeviceFlags, AnyContext, (unsigned), )
RUNTIME(cudaGetDeviceFlags, Start, (unsigned* flags), put(flags, cudaDeviceMapHost))

DRIVER(cuDeviceGetName, Start, (char* name, int size, CUdevice device),
    require_device(device); std::snprintf(name, size, "%s", kDeviceName))
DRIVER(cuDeviceGetUuid, Start, (CUuuid* uuid, CUdevice device), put(uuid, uuid_of(device)))
DRIVER(cuDeviceGetUuid_v2, Start, (CUuuid* uuid, CUdevice device), put(uuid, uuid_of(device)))
DRIVER(cuDeviceTotalMem_v2, Start, (size_t* size, CUdevice), put(size, kDeviceMemory))
DRIVER(cuDeviceGetAttribute, Start, (int* out, int attribute, CUdevice device),
    put(out, device_attribute(attribute, device)))
RUNTIME(cudaDeviceGetAttribute, Start, (int* out, int attribute, int device),
    put(out, device_attribute(attribute, device)))
RUNTIME(cudaGetDeviceProperties, Start, (void* out, int device), describe_for_cuda13(out, device))
RUNTIME(cudaGetDeviceProperties_v2, Start, (void* out, int device), describe_for_cuda12(out, device))
DRIVER(cuDeviceGetPCIBusId, Start, (char* text, int size, int device), write_bus_id(text, size, device))
RUNTIME(cudaDeviceGetPCIBusId, Start, (char* text, int size, int device), write_bus_id(text, size, device))
DRIVER(cuDeviceGetByPCIBusId, Start, (int* device, const char* text), find_by_bus_id(device, text))
RUNTIME(cudaDeviceGetByPCIBusId, Start, (int* device, const char* text), find_by_bus_id(device, text))

DRIVER(cuDeviceCanAccessPeer, Start, (int* can, int device, int peer), can_access_peer(can, device, peer))
RUNTIME(cudaDeviceCanAccessPeer, Start, (int* can, int device, int peer), can_access_peer(can, device, peer))
DRIVER(cuCtxEnablePeerAccess, Context, (CUcontext peer, unsigned), set_peer_access(device_of(peer), true))
DRIVER(cuCtxDisablePeerAccess, Context, (CUcontext peer), set_peer_access(device_of(peer), false))
RUNTIME(cudaDeviceEnablePeerAccess, AnyContext, (int peer, unsigned), set_peer_access(peer, true))
RUNTIME(cudaDeviceDisablePeerAccess, AnyContext, (int peer), set_peer_access(peer, false))

DRIVER(cuDevicePrimaryCtxRetain, Start, (CUcontext* out, CUdevice device),
    require_device(device); activate(device); put(out, context_of(device)))
DRIVER(cuDevicePrimaryCtxRelease_v2, Start, (CUdevice device), require_device(device))
DRIVER(cuDevicePrimaryCtxSetFlags_v2, Start, (CUdevice device, unsigned), require_device(device))
DRIVER(cuDevicePrimaryCtxGetState, Start, (CUdevice device, unsigned* flags, int* active),
    require_device(device); put(flags, 0); put(active, has_context(device)))
// The memory of the context stays allocated.
DRIVER(cuDevicePrimaryCtxReset_v2, Permission, (CUdevice device),
    require_device(device); wait_for_device(device))
RUNTIME(cudaDeviceReset, AnyContext, (), wait_for_device(current_device()))

DRIVER(cuCtxGetCurrent, Start, (CUcontext* out),
    put(out, contexts().empty() ? nullptr : context_of(current_device())))
DRIVER(cuCtxSetCurrent, Start, (CUcontext context),
    if (context) return set_device(device_of(context));
    if (!contexts().empty()) contexts().pop_back())
DRIVER(cuCtxPushCurrent_v2, Start, (CUcontext context), contexts().push_back(device_of(context)))
DRIVER(cuCtxPopCurrent_v2, Start, (CUcontext* out),
    put(out, context_of(device_of(nullptr))); contexts().pop_back())
DRIVER(cuCtxGetDevice, Start, (CUdevice* out), put(out, device_of(nullptr)))
DRIVER(cuCtxGetDevice_v2, Start, (CUdevice* out, CUcontext context), put(out, device_of(context)))
DRIVER(cuCtxGetId, Start, (CUcontext context, unsigned long long* id), put(id, device_of(context) + 1))
DRIVER(cuCtxGetApiVersion, Start, (CUcontext, unsigned* version), put(version, 3020))
DRIVER(cuCtxGetFlags, Context, (unsigned* flags), put(flags, CU_CTX_MAP_HOST))
DRIVER(cuCtxSynchronize_v2, Permission, (CUcontext context), wait_for_device(device_of(context)))
BOTH(cuCtxSynchronize, cudaDeviceSynchronize, Context, (), wait_for_device(current_device()))
BOTH(cuCtxGetStreamPriorityRange, cudaDeviceGetStreamPriorityRange, Context, (int* low, int* high),
    put(low, 0); put(high, -1))
BOTH(cuCtxGetLimit, cudaDeviceGetLimit, Context, (size_t* out, int which), put(out, limit(which)))
BOTH(cuCtxSetLimit, cudaDeviceSetLimit, Context, (int which, size_t value), limit(which) = value)
BOTH(cuCtxSetCacheConfig, cudaDeviceSetCacheConfig, Context, (int), )
BOTH(cuProfilerStart, cudaProfilerStart, Context, (), )
BOTH(cuProfilerStop, cudaProfilerStop, Context, (), )
// clang-format on
