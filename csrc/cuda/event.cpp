#include "cuda/event.h"

#include <mutex>
#include <vector>

namespace tc::cuda {
namespace {

// Never destroyed: the runtime may be gone by the time static destructors run.
struct EventPool {
  std::mutex mutex;
  std::vector<cudaEvent_t> idle[C10_COMPILE_TIME_MAX_GPUS];
};
EventPool& pool = *new EventPool;

cudaEvent_t take_event(DeviceIndex device) {
  {
    const std::lock_guard lock(pool.mutex);
    if (auto& idle = pool.idle[device]; !idle.empty()) {
      const cudaEvent_t event = idle.back();
      idle.pop_back();
      return event;
    }
  }
  cudaEvent_t event = nullptr;
  C10_CUDA_CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  return event;
}

}  // namespace

Event::Event(DeviceIndex device, Stream stream) {
  cudaError_t status = try_record(device, stream);
  for (DeviceIndex other = 0;
       status == cudaErrorInvalidResourceHandle && other < c10::cuda::device_count(); ++other) {
    if (other != device && c10::cuda::hasPrimaryContext(other)) status = try_record(other, stream);
  }
  C10_CUDA_CHECK(status);
}

cudaError_t Event::try_record(DeviceIndex device, Stream stream) {
  const OnDevice guard(device);
  device_ = device;
  event_ = take_event(device);
  const cudaError_t status = cudaEventRecord(event_, raw(stream));
  if (!succeeded(status)) give_back();
  return status;
}

Event& Event::operator=(Event&& other) noexcept {
  std::swap(event_, other.event_);
  std::swap(device_, other.device_);
  return *this;
}

// cudaStreamWaitEvent takes the event's state at the time of the call, so the event can be reused
// while that wait is still queued.
Event::~Event() {
  give_back();
}

void Event::give_back() {
  if (!event_) return;
  const std::lock_guard lock(pool.mutex);
  pool.idle[device_].push_back(std::exchange(event_, nullptr));
}

bool Event::done() const {
  const cudaError_t status = cudaEventQuery(event_);
  return succeeded(status) || status != cudaErrorNotReady;
}

void Event::wait() const {
  succeeded(cudaEventSynchronize(event_));
}

}  // namespace tc::cuda
