// A lease keeps a storage's memory where it is for as long as an export of it lives.
//
// A reference to the storage is not enough, since resize_ and share_memory_ free the allocation
// under it. So the allocation moves into a counted Allocation that the storage and its leases
// share. It never moves back: a lease may die while another thread resizes the storage.
//
// torch recognises shared-memory and CUDA allocations by their deleter, so those cannot move. Their
// storage is "frozen" instead: it is not resizable until the last lease dies.
#pragma once

#include "cpu/core/owner.h"

#include <c10/core/Storage.h>

namespace tc {

// Made and destroyed with the GIL. Making one counts as a write to a copy-on-write storage.
class StorageLease {
 public:
  explicit StorageLease(c10::Storage storage);
  StorageLease(const StorageLease&) = delete;
  ~StorageLease();

  struct Allocation;

  c10::StorageImpl* storage() const { return storage_.unsafeGetStorageImpl(); }

  // The leased allocation. After a resize it is no longer the storage's.
  const c10::DataPtr& memory() const;

 private:
  c10::Storage storage_;
  Allocation* allocation_ = nullptr;
  bool frozen_ = false;
};

inline Owner lease_as_owner(const c10::Storage& storage) {
  return Owner::of(std::make_unique<StorageLease>(storage));
}

// The context of an allocation if `deleter` frees it, else null.
inline void* context_if_freed_by(const c10::DataPtr& memory, c10::DeleterFnPtr deleter) {
  return memory.get_deleter() == deleter ? memory.get_context() : nullptr;
}

// A lease as a Python object. Unlike an export it has no hold, so use it only for host memory, or
// for work on torch's current stream.
Ref lease_storage(const c10::Storage& storage);

// Null for an object that lease_storage() has not made.
const StorageLease* as_lease(PyObject* object);

}  // namespace tc
