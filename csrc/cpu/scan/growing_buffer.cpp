#include "cpu/scan/growing_buffer.h"

#include "cpu/compat/torch_tensors.h"
#include "cpu/core/dims.h"
#include "cpu/core/file_mapping.h"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

namespace tc {

GrowingBuffer::~GrowingBuffer() {
  if (is_mapped()) {
    munmap(data_, capacity_);
  } else {
    std::free(data_);
  }
}

bool GrowingBuffer::reserve(int64_t bytes) {
  if (data_ && bytes <= capacity_) return true;
  // Address space that is never touched costs nothing, but it does count against a ulimit.
  const int64_t step = capacity_ < (256 << 20) ? capacity_ : capacity_ / 8;
  const int64_t wanted = std::max({bytes, capacity_ + step, int64_t{1024}});
  void* moved = nullptr;
  if (wanted < kLeastMapped) {
    moved = std::realloc(data_, wanted);
    if (!moved) return false;
  } else {
    moved = is_mapped()
                ? mremap(data_, capacity_, wanted, MREMAP_MAYMOVE)
                : mmap(nullptr, wanted, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (moved == MAP_FAILED) return false;
    madvise(moved, wanted, MADV_HUGEPAGE);
    if (!is_mapped() && data_) {
      std::memcpy(moved, data_, capacity_);
      std::free(data_);
    }
  }
  data_ = static_cast<char*>(moved);
  capacity_ = wanted;
  return true;
}

at::Tensor GrowingBuffer::into_tensor(c10::IntArrayRef shape, c10::ScalarType dtype) {
  using Pages = std::unique_ptr<void, Unmap>;
  const auto used = std::max<int64_t>(count_elements(shape) * c10::elementSize(dtype), 1);
  if (mremap(data_, capacity_, used, 0) != MAP_FAILED) capacity_ = used;
  void* data = std::exchange(data_, nullptr);
  auto* pages = new Pages(data, Unmap{static_cast<size_t>(std::exchange(capacity_, 0))});
  const auto unmap = [](void* owned) { delete static_cast<Pages*>(owned); };
  return adopt_on_host(c10::DataPtr(data, pages, unmap, c10::kCPU), shape, dtype);
}

}  // namespace tc
