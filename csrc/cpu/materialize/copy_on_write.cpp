#include "cpu/materialize/copy_on_write.h"

#include <c10/core/CPUAllocator.h>
#include <pthread.h>

#include <cstring>
#include <mutex>

namespace tc {
namespace {

// The original stays too, since another thread may still be reading it.
struct Clone {
  c10::DataPtr copy;
  c10::DataPtr original;
};

void delete_clone(void* clone) {
  delete static_cast<Clone*>(clone);
}

std::mutex cloning;

// torch calls this on any thread, with or without the GIL, and from several at once.
[[maybe_unused]] void clone_storage(c10::StorageImpl* storage) {
  static const int fork_safe =
      pthread_atfork([] { cloning.lock(); }, [] { cloning.unlock(); }, [] { cloning.unlock(); });
  static_cast<void>(fork_safe);
  const std::lock_guard lock(cloning);
  c10::DataPtr& current = storage->_mutable_data_ptr_no_checks();
  if (current.get_deleter() == delete_clone) return;

  auto clone = std::make_unique<Clone>();
  clone->copy = c10::GetCPUAllocator()->allocate(storage->nbytes());
  void* data = clone->copy.get();
  std::memcpy(data, current.get(), storage->nbytes());
  clone->original = std::move(current);
  current = c10::DataPtr(data, clone.release(), delete_clone, c10::kCPU);
}

template <class Storage>
void install_hook(Storage& storage) {
  if constexpr (kHasMaterializer<Storage>) storage.set_materializer(clone_storage);
}

}  // namespace

void copy_on_first_write(c10::StorageImpl& storage) {
  install_hook(storage);
}

}  // namespace tc
