// The memory that an owner keeps from its pool, which may be far more than its view shows.
#pragma once

#include "cpu/device/cuda.h"

namespace tc::cuda {

struct HeldBlock {
  AddressRange buffer;
  // The start of a driver allocation above the cap that `buffer` lies in, else 0. That is a pool's
  // arena, or else one huge array of which `buffer` is a slice.
  uintptr_t arena = 0;
  // An object that lives for as long as the memory is in use, and to which the owner has exactly
  // one reference. Null if none is known.
  PyObject* owner = nullptr;
  int own_references = 0;         // how many references to the owner lie in its own attributes
  PyObject* is_in_use = nullptr;  // as in the package's Allocation record
};

// For a view of `bytes`, by the driver's word. Any thread may call it.
HeldBlock measure(AddressRange bytes);

// The same by the word of the view's library, whose owner then takes the place of `owner`. If only
// `use` reads the memory and its pool reuses it on no other stream, `owner` is dropped. That
// needs the GIL, and may free device memory.
HeldBlock measure(AddressRange bytes, Owner& view_owner, const Backing& backing,
                  Stream only_stream);

}  // namespace tc::cuda
