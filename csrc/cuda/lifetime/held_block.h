// The memory that a hold keeps from its pool. A small slice keeps its whole allocation.
#pragma once

#include "cpu/device/cuda.h"

namespace tc::cuda {

struct HeldBlock {
  AddressRange buffer;
  // The start of the driver's allocation around `buffer` if that is above the cap, else 0. The
  // driver cannot tell a pool's arena from one huge array of which `buffer` is a slice.
  uintptr_t arena = 0;
  // The object that all users of the memory keep alive, and to which the hold has exactly one
  // reference. Its reference count tells whether the program still has the memory. Null if unknown.
  PyObject* owner = nullptr;
  int own_references = 0;         // references to `owner` from its own attributes
  PyObject* is_in_use = nullptr;  // the field of the package's Allocation record
};

// Asks the driver for the allocation around `bytes`. Any thread may call it.
HeldBlock measure(AddressRange bytes);

// Asks the view's library instead, and replaces `view_owner` by the owner of the whole allocation.
// Resets `view_owner` if the pool reuses the block only on `only_stream`, where no hold is needed.
// Needs the GIL, and may free device memory.
HeldBlock measure(AddressRange bytes, Owner& view_owner, const Backing& backing,
                  Stream only_stream);

}  // namespace tc::cuda
