// A simulated CUDA machine with two devices. Work is queued, and runs only once the host waits for
// it, so a missing wait reads stale data every time. The host cannot touch device memory.
#pragma once

#include <cuda.h>
#include <driver_types.h>

#include <chrono>
#include <functional>
#include <vector>

namespace sim {

// The driver and the runtime share their error numbers.
using Status = cudaError_t;

// Thrown anywhere below an entry point, which then returns the status.
struct Refusal {
  Status status;
};

inline void require(bool condition, Status status = cudaErrorInvalidValue) {
  if (!condition) throw Refusal{status};
}

// State is never destroyed, since libraries still call CUDA while the process exits.
template <class T>
T& lasting() {
  return *new T();
}

// Holds the machine's lock, which guards all state. Entries nest. Whoever holds the lock never
// needs the GIL, so a caller may hold that.
struct Entry {
  Entry();
  Entry(const Entry&) = delete;
  ~Entry();
};

// Lets other threads in. References into the machine's state may be stale afterwards.
void unlocked(const std::function<void()>& action);
void unlock_if_wanted();

constexpr int kDevices = 2;
constexpr size_t kDeviceMemory = size_t{16} << 30;

// What the first CUDA call does. It refuses a child that was forked after that call.
void start();
bool started();
// CUDA_VISIBLE_DEVICES can hide devices. They are alike, so only their number matters.
int visible_devices();
void require_device(int device);

// The calling thread's stack of contexts, as device numbers. Each device has one context.
std::vector<int>& contexts();
int current_device();
bool has_context(int device);
// Creates the device's context if it has none, which on hardware takes some 500 MB.
void activate(int device);
// What the runtime does before most calls: a thread that has set no device gets device 0.
void use_context();

CUcontext context_of(int device);
// Null is the current context.
int device_of(CUcontext context);

// Whether kernels on `device` may touch what `peer` has from cudaMalloc.
bool& peer_access(int device, int peer);
// The same for its pooled and mapped memory, to which other calls give access.
bool& shares_mapped_memory(int device, int peer);

}  // namespace sim
