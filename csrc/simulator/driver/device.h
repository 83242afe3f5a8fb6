// What a simulated device says of itself. The limits are those of compute capability 8.9.
#pragma once

#include "simulator/driver/machine.h"
#include "simulator/ptx/ptx.h"

namespace sim {

constexpr char kDeviceName[] = "Simulated GPU";
constexpr ptx::Dim3 kMaxGrid{INT32_MAX, 65535, 65535}, kMaxBlock{1024, 1024, 64};
constexpr int kThreadsPerBlock = 1024, kThreadsPerMultiprocessor = 1536;
constexpr int kBlocksPerMultiprocessor = 24;
constexpr int kSharedPerBlock = 48 << 10, kSharedPerBlockOptIn = 99 << 10;
constexpr int kSharedPerMultiprocessor = 100 << 10, kSharedReserved = 1 << 10;
// PTX has no fixed number, and this one limits no launch.
constexpr int kRegistersPerThread = 32;
// The newest that is known, so that no library finds the driver too old.
constexpr int kDriverVersion = CUDA_VERSION > 13000 ? CUDA_VERSION : 13000;

int device_attribute(int attribute, int device);
CUuuid uuid_of(int device);

// The layout of cudaDeviceProp changed with CUDA 13, and one process may have callers of both.
void describe_for_cuda12(void* properties, int device);
void describe_for_cuda13(void* properties, int device);

}  // namespace sim
