// The releases that wait for a device. A background thread polls them, so that no caller has to.
// Past the cap, the thread that adds one waits for the oldest.
#pragma once

#include "cuda/lifetime/pending_memory.h"
#include "cuda/lifetime/stream_set.h"

namespace tc::cuda {

struct PendingRelease {
  explicit PendingRelease(DeviceIndex index) : device(index), streams(index) {}

  const DeviceIndex device;
  StreamSet streams;
  std::vector<HeldBlock> blocks;
};

// Once the streams are done, `release(pending)` runs with the GIL. It makes no call of CUDA.
void release_later(PendingRelease* pending, ReleaseFn release);

// The same, but it keeps the releases under the cap, and so may block. The device has to be
// current, and capture relaxed.
void release_under_cap(PendingRelease* pending, ReleaseFn release);

// Has `release(pending)` queued again in a moment, for another thread to run. It makes no call of
// CUDA.
void retry_later(PendingRelease* pending, ReleaseFn release);

// Waits for all that can be waited for. The device has to be current, and capture relaxed.
void finish_pending_releases(DeviceIndex device);

// To be called before the first PendingRelease is made.
void watch_forks();

// False in a forked child, whose copy of the CUDA state is useless, and once the interpreter exits.
bool may_use_cuda();

// False on a thread that might be running a stream's host function, where no call of CUDA is
// allowed. No call tells that, so only a thread that is known to be another one passes.
bool is_own_thread(DeviceIndex device);

}  // namespace tc::cuda
