// Ties the CPU's random numbers to the state of a CUDA generator.
#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/cuda/CUDAGeneratorImpl.h>

#include <cstring>
#include <mutex>

#include "simulator/driver/host_work.h"

namespace sim::operators {

class Seed {
 public:
  // Notes the generator's state, and moves it on by `increment`.
  Seed(at::Generator generator, uint64_t increment) {
    const std::lock_guard lock(generator.mutex());
    state_ = generator.get<at::CUDAGeneratorImpl>()->philox_cuda_state(increment);
  }

  // For queued work. In a graph the state lies on the device, where each replay sets it anew.
  at::Generator host_generator() const {
    const bool captured = state_.captured_;
    const uint64_t seed = captured ? load(state_.seed_.ptr) : state_.seed_.val;
    const uint64_t offset =
        captured ? load(state_.offset_.ptr) + state_.offset_intragraph_ : state_.offset_.val;
    // The CPU's engine takes 32 bits. Offsets are multiples of 4, so adding a quarter of the offset
    // keeps all the states of one seed apart.
    const uint64_t spread = seed * 0x9e3779b97f4a7c15 >> 32;
    return at::detail::createCPUGenerator(spread + offset / 4);
  }

 private:
  static uint64_t load(const int64_t* address) {
    uint64_t value;
    std::memcpy(&value, host_bytes(address, sizeof(value)), sizeof(value));
    return value;
  }

  at::PhiloxCudaState state_;
};

}  // namespace sim::operators
