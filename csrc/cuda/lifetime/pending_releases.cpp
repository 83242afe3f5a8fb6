#include "cuda/lifetime/pending_releases.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace tc::cuda {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::microseconds kShortestPause{100}, kLongestPause{2000}, kLongestRound{5000};

std::atomic<bool> forked{false};

// The pending releases of one device. Never destroyed, since the polling thread is never joined. No
// Python code runs under the mutex, and nobody waits for the GIL there.
class PendingReleases {
 public:
  // Returns the owners that had no pending release before.
  NewOwners add(PendingRelease* pending, ReleaseFn release) {
    const std::lock_guard lock(mutex_);
    entries_.push_back({pending, release});
    NewOwners new_owners;
    for (const HeldBlock& block : pending->blocks) {
      if (memory_.add(block)) new_owners.push_back(block.owner);
    }
    wake_poller(pending->device);
    return new_owners;
  }

  void retry(PendingRelease* pending, ReleaseFn release) {
    const std::lock_guard lock(mutex_);
    retries_.push_back({pending, release});
    wake_poller(pending->device);
  }

  // Counts the memory that the program has dropped by now. Needs the GIL.
  void find_abandoned(const std::vector<HeldBlock>& latest) {
    const std::vector<PendingMemory::Question> questions = [&] {
      const std::lock_guard lock(mutex_);
      return memory_.count_abandoned(latest);
    }();
    for (const auto& [owner, is_in_use] : questions) {
      const Ref answer = Ref::steal(PyObject_CallOneArg(is_in_use, owner.get()));
      if (!answer) PyErr_WriteUnraisable(is_in_use);
      const std::lock_guard lock(mutex_);
      if (answer.get() != Py_True) memory_.count(owner.get());
    }
  }

  // Waits for the oldest releases that free memory, until what is left fits under the cap.
  void shrink(const NewOwners& new_owners) {
    const int64_t room = room_on_device();
    wait_while([&] { return memory_.over_cap(new_owners) || memory_.bytes() > room; },
               [&](const HeldBlock& block) { return memory_.counts(block); });
  }

  void empty() {
    wait_while([&] { return !is_empty(); }, [](const HeldBlock&) { return true; });
  }

 private:
  struct Entry {
    PendingRelease* pending;
    ReleaseFn release;
  };

  bool is_empty() const { return entries_.empty() && retries_.empty(); }

  void wake_poller(DeviceIndex device) {
    if (!std::exchange(polled_, true))
      std::thread(&PendingReleases::poll_for_good, this, device).detach();
    filled_.notify_one();
  }

  void uncount(const Entry& entry) {
    for (const HeldBlock& block : entry.pending->blocks) memory_.remove(block);
  }

  void release_finished() {
    for (const Entry& entry : std::exchange(retries_, {}))
      queue_release(entry.release, entry.pending);
    BusyStreams busy;
    const auto leaves = [&](const Entry& entry) {
      try {
        if (!may_use_cuda() || !entry.pending->streams.done(busy)) return false;
        uncount(entry);
        queue_release(entry.release, entry.pending);
      } catch (...) {
        uncount(entry);  // leaks the memory, since the device may still use it
      }
      return true;
    };
    entries_.erase(std::remove_if(entries_.begin(), entries_.end(), leaves), entries_.end());
  }

  // How many bytes may stay pending. A single buffer may exceed the cap, but the program may be
  // about to allocate another like it, so that much has to be free on the device.
  int64_t room_on_device() {
    std::unique_lock lock(mutex_);
    const bool above_cap = memory_.bytes() > hold_cap();
    lock.unlock();
    size_t free = 0, total = 0;
    return above_cap && succeeded(cudaMemGetInfo(&free, &total)) ? free : INT64_MAX;
  }

  using TooMuch = c10::function_ref<bool()>;
  using Helps = c10::function_ref<bool(const HeldBlock&)>;

  // Waits for the oldest release with a block that `helps`, for as long as there is `too_much`.
  void wait_while(TooMuch too_much, Helps helps) {
    while (const std::optional<Entry> oldest = take_excess(too_much, helps)) {
      const MayBlock unlocked;
      oldest->pending->streams.wait();
      queue_release(oldest->release, oldest->pending);
    }
    // The pools get their memory back only when the queued releases have run.
    if (releases_queued()) try_with_gil([] {});
  }

  std::optional<Entry> take_excess(TooMuch too_much, Helps helps) {
    const std::lock_guard lock(mutex_);
    if (too_much()) release_finished();
    if (!too_much()) return std::nullopt;
    // Nothing can wait for a stream that is being captured.
    const auto oldest = std::find_if(entries_.begin(), entries_.end(), [&](const Entry& entry) {
      const std::vector<HeldBlock>& blocks = entry.pending->blocks;
      return std::any_of(blocks.begin(), blocks.end(), helps) && entry.pending->streams.mark();
    });
    if (oldest == entries_.end()) return std::nullopt;
    const Entry taken = *oldest;
    entries_.erase(oldest);
    uncount(taken);
    return taken;
  }

  // Polling keeps the streams free: a host callback would stall the work queued behind it.
  void poll_for_good(DeviceIndex device) {
    succeeded(cudaSetDevice(device));
    const RelaxedCapture relaxed;
    Clock::duration last_round{};
    for (auto pause = kShortestPause; may_use_cuda(); pause = std::min(2 * pause, kLongestPause)) {
      // With thousands of busy streams a round holds the mutex for long, so pause for longer too.
      std::this_thread::sleep_for(std::max<Clock::duration>(pause, 8 * last_round));
      std::unique_lock lock(mutex_);
      const Clock::time_point start = Clock::now();
      release_finished();
      last_round = std::min<Clock::duration>(Clock::now() - start, kLongestRound);
      if (!is_empty()) continue;
      filled_.wait(lock, [&] { return !is_empty(); });
      pause = kShortestPause / 2;
    }
    park_thread();
  }

  std::mutex mutex_;
  std::condition_variable filled_;
  std::deque<Entry> entries_;  // oldest first
  std::vector<Entry> retries_;
  PendingMemory memory_;
  bool polled_ = false;
};

PendingReleases* const by_device = new PendingReleases[C10_COMPILE_TIME_MAX_GPUS];

}  // namespace

void release_later(PendingRelease* pending, ReleaseFn release) {
  by_device[pending->device].add(pending, release);
}

void release_under_cap(PendingRelease* pending, ReleaseFn release) {
  PendingReleases& releases = by_device[pending->device];
  // Copy the blocks first: after add(), another thread may finish the release and delete it.
  const std::vector<HeldBlock> blocks = pending->blocks;
  const NewOwners new_owners = releases.add(pending, release);
  try_with_gil([&] { releases.find_abandoned(blocks); });
  releases.shrink(new_owners);
}

void retry_later(PendingRelease* pending, ReleaseFn release) {
  by_device[pending->device].retry(pending, release);
}

void finish_pending_releases(DeviceIndex device) {
  by_device[device].empty();
}

void watch_forks() {
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] { forked = true; });
}

bool may_use_cuda() {
  return !forked && !releases_closed();
}

bool thread_may_call_cuda(DeviceIndex device) {
  thread_local const bool is_main = gettid() == getpid();
  return ((cuda_started_here || is_main) && PyGILState_GetThisThreadState()) ||
         current_is_external(device);
}

}  // namespace tc::cuda
