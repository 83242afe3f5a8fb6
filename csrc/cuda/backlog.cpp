#include "cuda/backlog.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace tc::cuda {
namespace {

constexpr std::chrono::microseconds kShortestPause{100}, kLongestPause{2000};

std::atomic<bool> forked{false};

// One device's. It is never destroyed, since its thread is never joined. No Python code runs under
// its mutex, and nobody waits for the GIL there.
class Backlog {
 public:
  void add(Pending* pending, ReleaseFn release) {
    const std::lock_guard lock(mutex_);
    entries_.push_back({pending, release});
    for (const Footprint& footprint : pending->footprints) ledger_.add(footprint);
    if (!polled_) std::thread(&Backlog::poll_for_good, this, pending->device).detach();
    polled_ = true;
    filled_.notify_one();
  }

  // Waits for the oldest releases, until what is left fits under the cap and into `room`.
  void shrink(int64_t room) {
    while (const std::optional<Entry> oldest = take_excess(room)) {
      std::optional<GilRelease> released;
      if (holds_gil()) released.emplace();
      oldest->pending->readers.wait();
      queue_release(oldest->release, oldest->pending);
    }
    // The pools get their memory back only when the queued releases have run.
    if (releases_queued()) try_with_gil([] {});
  }

 private:
  struct Entry {
    Pending* pending;
    ReleaseFn release;
  };

  void settle(const Entry& entry) {
    for (const Footprint& footprint : entry.pending->footprints) ledger_.remove(footprint);
  }

  void release_finished() {
    BusyStreams busy;
    const auto leaves = [&](const Entry& entry) {
      try {
        if (!may_use_cuda() || !entry.pending->readers.done(busy)) return false;
        settle(entry);
        queue_release(entry.release, entry.pending);
      } catch (...) {
        settle(entry);  // leaks the memory, since the device may still use it
      }
      return true;
    };
    entries_.erase(std::remove_if(entries_.begin(), entries_.end(), leaves), entries_.end());
  }

  std::optional<Entry> take_excess(int64_t room) {
    const std::lock_guard lock(mutex_);
    const auto too_much = [&] { return ledger_.over_cap() || ledger_.bytes() > room; };
    if (too_much()) release_finished();
    if (!too_much()) return std::nullopt;
    // Nothing can wait for a stream that is being captured.
    const auto oldest = std::find_if(entries_.begin(), entries_.end(), [](const Entry& entry) {
      return entry.pending->readers.mark();
    });
    if (oldest == entries_.end()) return std::nullopt;
    const Entry taken = *oldest;
    entries_.erase(oldest);
    settle(taken);
    return taken;
  }

  // Polling keeps the streams free: a host callback would stall the work queued behind it.
  void poll_for_good(DeviceIndex device) {
    succeeded(cudaSetDevice(device));
    const RelaxedCapture relaxed;
    for (auto pause = kShortestPause; may_use_cuda(); pause = std::min(2 * pause, kLongestPause)) {
      std::this_thread::sleep_for(pause);
      std::unique_lock lock(mutex_);
      release_finished();
      if (!entries_.empty()) continue;
      filled_.wait(lock, [&] { return !entries_.empty(); });
      pause = kShortestPause / 2;
    }
    park_thread();
  }

  std::mutex mutex_;
  std::condition_variable filled_;
  std::deque<Entry> entries_;  // oldest first
  Ledger ledger_;
  bool polled_ = false;
};

Backlog* const backlogs = new Backlog[C10_COMPILE_TIME_MAX_GPUS];

}  // namespace

void release_later(Pending* pending, ReleaseFn release, bool may_wait) {
  Backlog& backlog = backlogs[pending->device];
  int64_t room = Footprint().room;
  for (const Footprint& footprint : pending->footprints) room = std::min(room, footprint.room);
  backlog.add(pending, release);
  if (may_wait) backlog.shrink(room);
}

void empty_backlog(DeviceIndex device) {
  backlogs[device].shrink(0);
}

void watch_forks() {
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] { forked = true; });
}

bool may_use_cuda() {
  return !forked && !releases_closed();
}

}  // namespace tc::cuda
