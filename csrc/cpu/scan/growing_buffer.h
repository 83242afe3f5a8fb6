// Host memory for a result of unknown length. Once it is large, it grows without a copy.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

namespace tc {

class GrowingBuffer {
 public:
  GrowingBuffer() = default;
  GrowingBuffer(const GrowingBuffer&) = delete;
  ~GrowingBuffer();

  // Keeps the contents, and may move them. False if there is no memory.
  bool reserve(int64_t bytes);
  char* data() const { return data_; }
  int64_t capacity() const { return capacity_; }

  bool is_mapped() const { return capacity_ >= kLeastMapped; }
  // Gives a mapped buffer's memory to an ordinary, resizable tensor.
  at::Tensor into_tensor(c10::IntArrayRef shape, c10::ScalarType dtype);

 private:
  static constexpr int64_t kLeastMapped = 4 << 20;
  char* data_ = nullptr;
  int64_t capacity_ = 0;
};

}  // namespace tc
