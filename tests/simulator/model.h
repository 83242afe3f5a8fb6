// A simulated CUDA machine with two devices. Work is queued, and runs only once the host waits for
// it, so a missing wait reads stale data every time. The host cannot touch device memory.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace sim {

constexpr int kDevices = 2;
constexpr size_t kDeviceMemory = size_t{16} << 30;

// Every entry point holds one. It also stops a forked child that calls CUDA.
struct Entry : std::unique_lock<std::recursive_timed_mutex> {
  Entry();
};

// Runs queued work that may be written in Python, and so may need the GIL.
void run_callback(const std::function<void()>& callback);

// Sets an optional result of a call.
template <class Out, class Value>
cudaError_t put(Out* out, Value value) {
  if (out) *out = (Out)value;
  return cudaSuccess;
}

// The journal, which the tests read. A fault is what real hardware might punish silently.
void note(const char* what, int device, const void* stream = nullptr, const void* other = nullptr);
void fault(const std::string& what);

// The calling thread's stack of contexts, as device numbers.
std::vector<int>& contexts();
int current_device();
extern bool started, context_active[kDevices];
// Creates the device's context if it has none, which on hardware takes some 500 MB.
void activate(int device);
// What the runtime does before most calls: a thread that has set no device gets device 0.
void use_context();

// Memory.
struct Block {
  char* address;
  char* backing;
  size_t size;
  int device;
  cudaMemoryType type;
};
void* allocate(size_t size, cudaMemoryType type);
size_t free_memory(int device);
void register_host(void* address, size_t size);
cudaError_t release(void* address);
const Block* find_block(const void* address);
// Where the bytes from `address + begin` to `address + end` really are. Null, and a fault, if they
// are no one block's.
char* resolve(const void* address, int64_t begin, int64_t end);

// Streams.
using Work = std::function<void()>;
struct Stream;
struct Mark {
  Stream* stream = nullptr;
  uint64_t count = 0;
};
struct Capture {
  unsigned long long id;
  cudaStreamCaptureMode mode;
  bool invalid = false;
  std::vector<Work> work;
  std::vector<Stream*> unjoined;
};
struct Stream {
  int device = 0;
  bool blocking = true, legacy = false, destroyed = false;
  cudaStream_t handle = nullptr;
  std::deque<std::pair<Mark, Work>> queue;  // each entry waits for its mark, then does its work
  uint64_t queued = 0, done = 0;
  Capture* capture = nullptr;
};
struct Event {
  int device;
  Mark mark;
  Capture* capture = nullptr;
  double milliseconds = 0;  // the host's clock when it was recorded
};

cudaStream_t create_stream(unsigned flags);
Stream& stream_of(cudaStream_t handle);
cudaError_t enqueue(cudaStream_t stream, const char* what, Work work);
cudaError_t copy(void* dst, const void* src, size_t size, cudaStream_t stream, bool blocking);
cudaError_t copy_rows(void* dst, size_t dst_pitch, const void* src, size_t src_pitch, size_t width,
                      size_t rows, cudaStream_t stream, bool blocking);
cudaError_t fill(void* dst, int value, size_t size, cudaStream_t stream);
cudaError_t record(Event* event, cudaStream_t stream);
cudaError_t wait(cudaStream_t stream, Event* event);
cudaError_t finish(cudaStream_t stream, bool block);
cudaError_t finish(Event* event, bool block);
cudaError_t finish_device(int device);

// Kernels. Queues the stand-in that a test has registered for the name, if there is one.
std::optional<cudaError_t> launch_stand_in(const std::string& name, cudaStream_t stream,
                                           void** arguments);

// Graph capture.
cudaStreamCaptureMode& thread_capture_mode();
cudaError_t begin_capture(cudaStream_t stream, cudaStreamCaptureMode mode);
cudaError_t end_capture(cudaStream_t stream, Capture** graph);
cudaError_t capture_status(cudaStream_t stream, cudaStreamCaptureStatus* status);
// For a call that a capture in global mode forbids on any stream.
cudaError_t unsafe_call();

}  // namespace sim

// Defines a driver call from its parameters and a body that returns the status. The driver and the
// runtime share their error numbers.
#define DRIVER_API(name, parameters, ...)                          \
  extern "C" CUresult name parameters {                            \
    const sim::Entry entry;                                        \
    return static_cast<CUresult>([&]() -> int { __VA_ARGS__; }()); \
  }
