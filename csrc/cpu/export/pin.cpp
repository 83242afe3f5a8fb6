#include "cpu/export/pin.h"

#include <ATen/MapAllocator.h>
#include <ATen/core/CachingHostAllocator.h>
#include <c10/core/CPUAllocator.h>
#include <libshm.h>

#include <atomic>
#include <mutex>
#include <unordered_map>

namespace tc {

struct Pin::Allocation {
  c10::DataPtr memory;
  std::atomic<int64_t> holders{1};  // the storage and the exports
  int64_t exports = 0;
};

namespace {

using Allocation = Pin::Allocation;

void drop(void* context) {
  auto* allocation = static_cast<Allocation*>(context);
  if (--allocation->holders == 0) delete allocation;
}

// torch finds a pinned block by the storage's context, to keep it from reuse during a transfer. So
// that context stays, and this table leads from it to the holder.
struct PinnedBlocks {
  std::mutex mutex;
  std::unordered_map<void*, Allocation*> holders;
};
PinnedBlocks& pinned = *new PinnedBlocks;

void drop_pinned(void* block) {
  std::unique_lock lock(pinned.mutex);
  Allocation* allocation = pinned.holders.extract(block).mapped();
  lock.unlock();
  drop(allocation);
}

Allocation* holder_of(const c10::DataPtr& memory) {
  if (memory.get_deleter() == drop) return static_cast<Allocation*>(memory.get_context());
  if (memory.get_deleter() != drop_pinned) return nullptr;
  const std::lock_guard lock(pinned.mutex);
  return pinned.holders.at(memory.get_context());
}

Allocation* move_to_holder(c10::DataPtr& memory, c10::Allocator* allocator) {
  void *data = memory.get(), *block = memory.get_context();
  static const c10::Allocator* const plain = c10::GetDefaultCPUAllocator();
  const bool is_pinned =
      block && allocator && allocator != plain && dynamic_cast<at::HostAllocator*>(allocator);
  auto* allocation = new Allocation;
  if (is_pinned) {
    const std::lock_guard lock(pinned.mutex);
    pinned.holders[block] = allocation;
  }
  allocation->memory = std::move(memory);
  memory =
      c10::DataPtr(data, is_pinned ? block : allocation, is_pinned ? drop_pinned : drop, c10::kCPU);
  return allocation;
}

// How many exports each frozen storage has.
std::unordered_map<c10::StorageImpl*, int64_t>& frozen =
    *new std::unordered_map<c10::StorageImpl*, int64_t>;

}  // namespace

Pin::Pin(c10::Storage storage) : storage_(std::move(storage)) {
  c10::StorageImpl* impl = storage_.unsafeGetStorageImpl();
  c10::DataPtr& memory = impl->mutable_data_ptr();
  if (!memory.get()) return;
  static const c10::DeleterFnPtr plain = c10::GetDefaultCPUAllocator()->raw_deleter();
  if (memory.get_deleter() != plain &&
      (!memory.device().is_cpu() || at::MapAllocator::fromDataPtr(memory) ||
       THManagedMapAllocator::fromDataPtr(memory))) {
    frozen_ = impl->resizable() || frozen.count(impl) > 0;
    if (frozen_) ++frozen[impl];
    impl->set_resizable(false);
    return;
  }
  allocation_ = holder_of(memory);
  if (!allocation_) allocation_ = move_to_holder(memory, impl->allocator());
  ++allocation_->holders;
  ++allocation_->exports;
}

Pin::~Pin() {
  c10::StorageImpl* impl = storage_.unsafeGetStorageImpl();
  if (frozen_ && --frozen[impl] == 0) {
    frozen.erase(impl);
    impl->set_resizable(impl->allocator() != nullptr);
  }
  if (!allocation_) return;
  c10::DataPtr& memory = impl->_mutable_data_ptr_no_checks();
  if (--allocation_->exports == 0 && holder_of(memory) == allocation_) {
    memory = std::move(allocation_->memory);
  }
  drop(allocation_);
}

}  // namespace tc
