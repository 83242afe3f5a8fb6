// Keeps a storage's memory where it is for as long as an export of it lives.
//
// Holding the storage is not enough, since resize_ and share_memory_ free the allocation under it.
// So the allocation moves into a holder that the storage and its exports share. The holder stays
// for good: an export may die while another thread resizes the storage, so it only lowers a count.
//
// torch recognises shared-memory and CUDA allocations by their deleter, so those storages are made
// non-resizable instead, until the last export dies.
#pragma once

#include <c10/core/Storage.h>

namespace tc {

// Made and destroyed with the GIL. It counts as a write to a copy-on-write storage.
class StorageLease {
 public:
  explicit StorageLease(c10::Storage storage);
  StorageLease(const StorageLease&) = delete;
  ~StorageLease();

  struct Allocation;

 private:
  c10::Storage storage_;
  Allocation* allocation_ = nullptr;
  bool frozen_ = false;
};

}  // namespace tc
