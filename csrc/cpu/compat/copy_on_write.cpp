#include "cpu/compat/copy_on_write.h"

#include "cpu/compat/torch_python.h"
#include "cpu/core/error.h"
#include "cpu/core/file_mapping.h"
#include "cpu/core/host_memory.h"
#include "cpu/core/owner.h"

#include <c10/core/CPUAllocator.h>
#include <pthread.h>

#include <atomic>
#include <cstring>
#include <mutex>

namespace tc {
namespace {

// The storage's memory after its first write. The original is kept alive too, since another thread
// may still be reading it.
struct Clone {
  PrivateMapping mapping;
  c10::DataPtr copy;
  c10::DataPtr original;
};

c10::DataPtr allocate_copy(int64_t size) {
  try {
    if (size <= host_memory()) return c10::GetCPUAllocator()->allocate(size);
  } catch (const c10::Error&) {
  }
  throw_memory_error(text("this tensor shares ", size, " bytes of read-only memory, and the copy ",
                          "that a write needs does not fit in memory; convert a slice, or pass ",
                          "protect_readonly=False if nothing really writes to it"));
}

void clone_storage(c10::StorageImpl& storage) {
  c10::DataPtr& current = storage._mutable_data_ptr_no_checks();
  const auto size = static_cast<int64_t>(storage.nbytes());
  auto clone = std::make_unique<Clone>();
  if (!can_spare(size)) clone->mapping = map_privately(current.get(), size);
  void* data = clone->mapping.data;
  if (!data) {
    clone->copy = allocate_copy(size);
    data = std::memcpy(clone->copy.get(), current.get(), size);
  }
  clone->original = std::move(current);
  current = c10::DataPtr(data, clone.release(), destroy<Clone>, c10::kCPU);
}

std::mutex cloning;
[[maybe_unused]] const int cloning_survives_fork =
    pthread_atfork([] { cloning.lock(); }, [] { cloning.unlock(); }, [] { cloning.unlock(); });

// torch calls this on any thread, with or without the GIL, and from several at once. torch removes
// the hook only after it returns, so a thread that has waited for the lock would clone again. The
// hook therefore removes itself.
template <class Storage>
void clone_once(Storage* storage) {
  const std::lock_guard lock(cloning);
  if (!storage->has_materializer()) return;
  clone_storage(*storage);
  std::atomic_thread_fence(std::memory_order_release);
  storage->clear_materializer();
}

template <class Storage>
void protect(Storage& storage) {
  if constexpr (HasMaterializer<Storage>) {
    storage.set_materializer(clone_once<Storage>);
  } else {
    clone_storage(storage);
  }
}

}  // namespace

void copy_on_first_write(c10::StorageImpl& storage) {
  protect(storage);
}

}  // namespace tc
