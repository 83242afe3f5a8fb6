#include "cpu/compat/storage_lease.h"

#include "cpu/compat/torch_tensors.h"
#include "cpu/core/box.h"

#include <ATen/MapAllocator.h>
#include <ATen/core/CachingHostAllocator.h>
#include <c10/core/CPUAllocator.h>
#include <libshm.h>
#include <pthread.h>

#include <atomic>
#include <mutex>
#include <optional>
#include <unordered_map>

namespace tc {

struct StorageLease::Allocation {
  c10::DataPtr memory;
  std::atomic<int64_t> users{1};  // the storage and the leases
};

namespace {

using Allocation = StorageLease::Allocation;

void drop(void* context) {
  auto* allocation = static_cast<Allocation*>(context);
  if (--allocation->users == 0) delete allocation;
}

// torch reads the context of its own host allocations: it finds a pinned block by the context, and
// makes a lazy clone only if the context is the data's address. So such a storage keeps its
// context, and its new deleter finds the Allocation in this table.
struct AllocationsByContext {
  std::mutex mutex;
  std::unordered_map<void*, Allocation*> allocations;
};

AllocationsByContext& by_context() {
  static AllocationsByContext* const table = [] {
    const auto unlock = [] { by_context().mutex.unlock(); };
    pthread_atfork([] { by_context().mutex.lock(); }, unlock, unlock);
    return new AllocationsByContext;
  }();
  return *table;
}

void drop_by_context(void* context) {
  std::unique_lock lock(by_context().mutex);
  Allocation* allocation = by_context().allocations.extract(context).mapped();
  lock.unlock();
  drop(allocation);
}

Allocation* shared_allocation_of(const c10::DataPtr& memory) {
  if (memory.get_deleter() == drop) return static_cast<Allocation*>(memory.get_context());
  if (memory.get_deleter() != drop_by_context) return nullptr;
  const std::lock_guard lock(by_context().mutex);
  return by_context().allocations.at(memory.get_context());
}

// The data's address never changes here, since other threads may be using the storage.
Allocation* share_allocation(c10::DataPtr& memory, bool keeps_context) {
  void *data = memory.get(), *context = memory.get_context();
  auto allocation = std::make_unique<Allocation>();
  if (keeps_context) {
    const std::lock_guard lock(by_context().mutex);
    by_context().allocations[context] = allocation.get();
  }
  allocation->memory = std::move(memory);
  memory = keeps_context ? c10::DataPtr(data, context, drop_by_context, c10::kCPU)
                         : c10::DataPtr(data, allocation.get(), drop, c10::kCPU);
  return allocation.release();
}

// How many leases each frozen storage has.
std::unordered_map<c10::StorageImpl*, int64_t>& frozen =
    *new std::unordered_map<c10::StorageImpl*, int64_t>;

using LeaseObject = Box<std::optional<StorageLease>>;
PyTypeObject* lease_type = nullptr;

}  // namespace

StorageLease::StorageLease(c10::Storage storage) : storage_(std::move(storage)) {
  c10::StorageImpl* impl = storage_.unsafeGetStorageImpl();
  c10::DataPtr& memory = impl->mutable_data_ptr();
  if (!memory.get()) return;
  static const c10::DeleterFnPtr torchs = c10::GetDefaultCPUAllocator()->raw_deleter();
  const bool plain = memory.get_deleter() == torchs || memory.get_deleter() == free_warm;
  if (!plain && memory.get_deleter() != drop_by_context &&
      (!memory.device().is_cpu() || at::MapAllocator::fromDataPtr(memory) ||
       THManagedMapAllocator::fromDataPtr(memory))) {
    frozen_ = impl->resizable() || frozen.count(impl) > 0;
    if (frozen_) ++frozen[impl];
    impl->set_resizable(false);
    return;
  }
  allocation_ = shared_allocation_of(memory);
  if (!allocation_) {
    const bool pinned =
        !plain && memory.get_context() && dynamic_cast<at::HostAllocator*>(impl->allocator());
    allocation_ = share_allocation(memory, pinned || plain);
  }
  ++allocation_->users;
}

StorageLease::~StorageLease() {
  c10::StorageImpl* impl = storage_.unsafeGetStorageImpl();
  if (frozen_ && --frozen[impl] == 0) {
    frozen.erase(impl);
    impl->set_resizable(impl->allocator() != nullptr);
  }
  if (allocation_) drop(allocation_);
}

const c10::DataPtr& StorageLease::memory() const {
  return allocation_ ? allocation_->memory : allocation_of(*storage());
}

Ref lease_storage(const c10::Storage& storage) {
  if (!lease_type) lease_type = LeaseObject::make_type("tensorconv_ext.Memory");
  Ref self = LeaseObject::make(lease_type);
  LeaseObject::value(self.get()).emplace(storage);
  return self;
}

const StorageLease* as_lease(PyObject* object) {
  return Py_TYPE(object) == lease_type ? &*LeaseObject::value(object) : nullptr;
}

}  // namespace tc
