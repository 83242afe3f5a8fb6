// Holds that were dropped while their streams still had work. A background thread polls them, so
// that no caller has to. Past the cap, the thread that adds one waits for the oldest.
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

// Runs `release(pending)` with the GIL once the streams are done. This call makes no call of CUDA.
void release_later(PendingRelease* pending, ReleaseFn release);

// As release_later(), but blocks while the pending memory is above the cap. The device has to be
// current, and capture relaxed.
void release_under_cap(PendingRelease* pending, ReleaseFn release);

// Queues `release(pending)` again after a pause, in the hope that a thread that may call CUDA runs
// it then. This call makes no call of CUDA.
void retry_later(PendingRelease* pending, ReleaseFn release);

// Waits for every pending release whose streams are not being captured. The device has to be
// current, and capture relaxed.
void finish_pending_releases(DeviceIndex device);

// Lets may_use_cuda() notice a later fork. Call it before handing out memory that needs a release.
void watch_forks();

// False in a forked child, whose copy of the CUDA state is useless, and once the interpreter exits.
bool may_use_cuda();

// False on a thread that might be running a stream's host function, where no call of CUDA is
// allowed. CUDA cannot be asked that. So only the main thread passes, or one that has converted
// device memory or set an external stream in torch.
bool thread_may_call_cuda(DeviceIndex device);

}  // namespace tc::cuda
