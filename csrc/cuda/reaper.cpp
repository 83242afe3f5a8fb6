#include "cuda/reaper.h"

#include "cuda/runtime.h"

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

namespace tc::cuda {
namespace {

constexpr std::chrono::microseconds kShortestPause{100}, kLongestPause{2000};

std::atomic<bool> forked{false};

// Never destroyed, since its thread is never joined.
struct Queue {
  std::mutex mutex;
  std::condition_variable filled;
  std::vector<Pending*> arrivals;
  bool running = false;
};
Queue& queue = *new Queue;

// True if it has left the reaper's care.
bool try_release(Pending* pending) {
  try {
    if (!may_use_cuda() || !pending->ready()) return false;
    pending->release();
  } catch (...) {
    // Leaks it, since the device may still use its memory.
  }
  return true;
}

// Polling keeps the streams free: a host callback would stall the work queued behind it.
void reap() {
  const RelaxedCapture relaxed;
  std::vector<Pending*> waiting;
  for (auto pause = kShortestPause; may_use_cuda(); pause = std::min(2 * pause, kLongestPause)) {
    {
      std::unique_lock lock(queue.mutex);
      if (waiting.empty()) {
        queue.filled.wait(lock, [] { return !queue.arrivals.empty(); });
        pause = kShortestPause;
      }
      waiting.insert(waiting.end(), queue.arrivals.begin(), queue.arrivals.end());
      queue.arrivals.clear();
    }
    std::this_thread::sleep_for(pause);
    waiting.erase(std::remove_if(waiting.begin(), waiting.end(), try_release), waiting.end());
  }
  park_thread();
}

}  // namespace

void reap_later(Pending* pending) {
  const std::lock_guard lock(queue.mutex);
  queue.arrivals.push_back(pending);
  if (!queue.running) std::thread(reap).detach();
  queue.running = true;
  queue.filled.notify_one();
}

void watch_forks() {
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] { forked = true; });
}

bool may_use_cuda() {
  return !forked && !releases_closed();
}

}  // namespace tc::cuda
