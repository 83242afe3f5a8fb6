// Pooled events.
#pragma once

#include "cuda/runtime.h"

namespace tc::cuda {

class Event {
 public:
  // Records an event on `stream`. A producer may name a stream of another device, so the other
  // devices are tried if `device` refuses.
  Event(DeviceIndex device, Stream stream);
  Event(Event&& other) noexcept
      : event_(std::exchange(other.event_, nullptr)), device_(other.device_) {}
  Event& operator=(Event&& other) noexcept;
  ~Event();

  cudaEvent_t get() const { return event_; }
  DeviceIndex device() const { return device_; }  // the stream's

  // Also true after an error, when the work will never run.
  bool done() const;

  // Blocks until done() holds.
  void wait() const;

 private:
  cudaError_t try_record(DeviceIndex device, Stream stream);
  void give_back();

  cudaEvent_t event_ = nullptr;
  DeviceIndex device_ = 0;
};

}  // namespace tc::cuda
