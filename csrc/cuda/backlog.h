// The releases that wait for a device. A background thread polls them, so that no caller has to.
// Past the cap, the thread that adds one waits for the oldest.
#pragma once

#include "cuda/ledger.h"
#include "cuda/readers.h"

namespace tc::cuda {

struct Pending {
  explicit Pending(DeviceIndex index) : device(index), readers(index) {}

  const DeviceIndex device;
  Readers readers;
  std::vector<Footprint> footprints;
};

// Once the readers are done, `release(pending)` runs with the GIL. The device has to be current,
// and capture relaxed. With `may_wait` it keeps the backlog under the cap, and so may block.
void release_later(Pending* pending, ReleaseFn release, bool may_wait);

// Waits for all that can be waited for. The same conditions hold.
void empty_backlog(DeviceIndex device);

// To be called before the first Pending is made.
void watch_forks();

// False in a forked child, whose copy of the CUDA state is useless, and once the interpreter exits.
bool may_use_cuda();

}  // namespace tc::cuda
