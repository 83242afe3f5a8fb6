// What keeps foreign memory alive, and how it is let go from any thread.
#pragma once

#include "cpu/core/python.h"

#include <c10/util/FunctionRef.h>

#include <atomic>
#include <memory>

namespace tc {

using ReleaseFn = void (*)(void*);

// Runs `release(context)` once with the GIL held. Any thread may call it at any time. A thread that
// Python does not know only queues the work. Once the interpreter exits, the work is skipped.
void release_with_gil(ReleaseFn release, void* context) noexcept;

// As release_with_gil(), but it only queues the work, and so may be called under a lock.
void queue_release(ReleaseFn release, void* context) noexcept;

// Runs `work` now, with the GIL, and then the queue. Returns false without running it on a thread
// that Python does not know, at exit, or deep inside a chain of releases.
bool try_with_gil(c10::function_ref<void()> work) noexcept;

template <ReleaseFn Release>
void with_gil(void* context) {
  release_with_gil(Release, context);
}

template <class T>
void destroy(void* object) {
  delete static_cast<T*>(object);
}

// A context and its deleter, in the form that a torch storage takes over. Any thread may drop it.
class Owner : public std::unique_ptr<void, ReleaseFn> {
 public:
  Owner() : unique_ptr(nullptr, nullptr) {}
  Owner(void* context, ReleaseFn deleter) : unique_ptr(context, deleter) {}
  explicit Owner(Ref object);

  // Owns a heap object whose destructor needs the GIL.
  template <class T>
  static Owner of(std::unique_ptr<T> object) {
    return Owner(object.release(), with_gil<destroy<T>>);
  }
};

// The queue. It is lock-free, so that a fork cannot leave it locked in the child.
inline std::atomic<struct QueuedRelease*> queued_releases{nullptr};
void drain_releases() noexcept;

inline bool releases_queued() {
  return queued_releases.load(std::memory_order_relaxed) != nullptr;
}

// Py_AddPendingCall runs the queue on the main thread only. Each entry to the library calls this,
// so that the queue stays short while the main thread is blocked.
inline void run_queued_releases() {
  if (releases_queued()) drain_releases();
}

// True from the interpreter's exit handlers on, when owners are leaked.
bool releases_closed();

void init_releases();

}  // namespace tc
