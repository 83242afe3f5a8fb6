// The calls of NVML that torch makes. Without them it would count the machine's real GPUs.
#include "simulator/driver/device.h"
#include "simulator/driver/entry_points.h"

namespace {

constexpr int kSuccess = 0, kNotSupported = 3;

}  // namespace

// clang-format off
EXPORTED(int, nvmlInit, ()) { return kSuccess; }
EXPORTED(int, nvmlInit_v2, ()) { return kSuccess; }
EXPORTED(int, nvmlShutdown, ()) { return kSuccess; }
EXPORTED(int, nvmlDeviceGetCount_v2, (unsigned* count)) { return *count = sim::kDevices, kSuccess; }
EXPORTED(int, nvmlDeviceGetHandleByIndex_v2, (unsigned, void**)) { return kNotSupported; }
EXPORTED(int, nvmlDeviceGetHandleByPciBusId_v2, (const char*, void** device)) { return *device = nullptr, kSuccess; }
EXPORTED(int, nvmlDeviceGetComputeRunningProcesses, (void*, unsigned* count, void*)) { return *count = 0, kSuccess; }
EXPORTED(int, nvmlDeviceGetNvLinkRemoteDeviceType, ()) { return kNotSupported; }
EXPORTED(int, nvmlDeviceGetNvLinkRemotePciInfo_v2, ()) { return kNotSupported; }
EXPORTED(int, nvmlSystemGetCudaDriverVersion_v2, (int* version)) { return *version = sim::kDriverVersion, kSuccess; }
// clang-format on
