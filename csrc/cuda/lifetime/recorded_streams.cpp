#include "cuda/lifetime/recorded_streams.h"

#include "cpu/compat/cpython.h"
#include "cuda/lifetime/pending_releases.h"
#include "cuda/relays.h"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <unordered_map>
#include <unordered_set>

namespace tc::cuda {
namespace {

// Never destroyed, since the polling thread is never joined. No Python code runs under the mutex.
class RecordedStreams {
 public:
  Stream add(const void* memory, DeviceIndex device, LastingStream stream, bool ends) {
    Ref object = Ref::borrow(stream.object);  // its destructor has to run outside the lock
    const OnDevice guard(device);
    const MayBlock unlocked;
    Event work(device, stream.handle);
    const std::lock_guard lock(mutex_);
    const Key key{stream.handle, device};
    if (!streams_.count(key)) streams_.emplace(key, Watched{next_relay(device)});
    Watched& watched = streams_.at(key);
    if (!watched.object || (ends && !watched.ends)) std::swap(watched.object, object);
    watched.ends |= ends;
    watched.work_when_recorded = std::move(work);
    watched.users.insert(memory);
    if (users_[memory].insert(key).second) ++records_;
    if (!std::exchange(polled_, true)) std::thread(&RecordedStreams::poll_for_good, this).detach();
    filled_.notify_one();
    return watched.relay;
  }

  void catch_up(const void* memory) {
    if (records_ == 0) return;  // torch's allocator calls this for every block
    const std::lock_guard lock(mutex_);
    const auto user = users_.extract(memory);
    if (!user) return;
    for (const Key& key : user.mapped()) {
      Watched& watched = streams_.at(key);
      watched.users.erase(memory);
      --records_;
      pass_on_work(key, watched);
    }
  }

 private:
  using Key = std::pair<Stream, DeviceIndex>;  // with the device of the memory
  struct Watched {
    Stream relay;
    Ref object = {};
    bool ends = false;
    std::optional<Event> work_when_recorded = {};
    std::unordered_set<const void*> users = {};

    // Once we have the only reference to a stream's object, nobody can queue more work on it.
    bool is_over() const {
      return users.empty() || (ends && has_no_other_references(object.get()));
    }
  };

  static void pass_on_work(const Key& key, const Watched& watched) {
    const auto [stream, device] = key;
    const OnDevice guard(device);
    const RelaxedCapture relaxed;
    // An event recorded under capture would pull the relay into the graph, so use the older one.
    std::optional<Event> now;
    if (!capturing(stream)) now.emplace(device, stream);
    const Event& work = now ? *now : *watched.work_when_recorded;
    if (!work.done()) C10_CUDA_CHECK(cudaStreamWaitEvent(raw(watched.relay), work.get(), 0));
  }

  void drop_ended() {
    std::vector<Ref> objects;  // their destructors have to run outside the lock
    const std::lock_guard lock(mutex_);
    for (auto entry = streams_.begin(); entry != streams_.end();) {
      auto& [key, watched] = *entry;
      // A library may call cudaFree as it destroys a stream, which would invalidate a capture.
      const DeviceIndex device = key.second;
      if (!watched.is_over() || !thread_may_call_cuda(device) || is_captured(device)) {
        ++entry;
        continue;
      }
      if (!watched.users.empty()) pass_on_work(key, watched);
      for (const void* memory : watched.users) {
        users_.at(memory).erase(key);
        if (users_.at(memory).empty()) users_.erase(memory);
        --records_;
      }
      objects.push_back(std::move(watched.object));
      entry = streams_.erase(entry);
    }
  }

  static bool is_captured(DeviceIndex device) {
    const OnDevice guard(device);
    return capturing(current_stream(device));
  }

  // Nothing announces that the program has dropped an object, so its reference count is polled.
  void poll_for_good() {
    const ReleaseFn drop = [](void* context) {
      auto& self = *static_cast<RecordedStreams*>(context);
      self.drop_queued_ = false;
      try {
        if (may_use_cuda()) self.drop_ended();
      } catch (const c10::Error&) {
        // The device is lost, and its streams with it.
      }
    };
    while (true) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      std::unique_lock lock(mutex_);
      filled_.wait(lock, [&] { return !streams_.empty(); });
      if (!may_use_cuda()) break;
      const bool any_over = std::any_of(streams_.begin(), streams_.end(),
                                        [](const auto& entry) { return entry.second.is_over(); });
      if (any_over && !drop_queued_.exchange(true)) queue_release(drop, this);
    }
    park_thread();
  }

  std::mutex mutex_;
  std::condition_variable filled_;
  std::map<Key, Watched> streams_;
  std::unordered_map<const void*, std::set<Key>> users_;
  std::atomic<int64_t> records_{0};
  std::atomic<bool> drop_queued_{false};
  bool polled_ = false;
};

RecordedStreams& recorded_streams = *new RecordedStreams;

}  // namespace

Stream watch_stream(const void* memory, DeviceIndex device, LastingStream stream, bool ends) {
  return recorded_streams.add(memory, device, stream, ends);
}

void catch_up(const void* memory) noexcept {
  try {
    if (may_use_cuda()) recorded_streams.catch_up(memory);
  } catch (...) {
    // The device is lost, so nothing can use the memory any more.
  }
}

}  // namespace tc::cuda
