#include "cuda/hold.h"

#include "cuda/event.h"
#include "cuda/reaper.h"

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>

#include <algorithm>
#include <unordered_set>
#include <vector>

namespace tc::cuda {
namespace {

// A stream that nobody keeps alive may be gone when the memory is released, and the per-thread
// stream is another one on another thread. The legacy stream follows both, if they are blocking.
Stream lasting_handle(LastingStream stream) {
  if (stream.handle == kPerThreadStream) return kLegacyStream;
  if (stream.keeper || stream.handle == kLegacyStream || capturing(stream.handle)) {
    return stream.handle;
  }
  unsigned flags = cudaStreamNonBlocking;
  succeeded(cudaStreamGetFlags(raw(stream.handle), &flags));
  return flags & cudaStreamNonBlocking ? stream.handle : kLegacyStream;
}

class Held final : public Pending {
 public:
  Held(Owner owner, DeviceIndex device) : owner_(std::move(owner)), device_(device) {
    const Stream current = current_stream(device);
    // torch's own streams never end. It numbers one that it only wraps by its handle.
    if (current != kLegacyStream &&
        static_cast<Stream>(c10::cuda::getCurrentCUDAStream(device).id()) == current) {
      add(LastingStream{current, find_stream_keeper(current).get()});
    } else {
      add(current);
    }
  }

  void add(Stream stream) {
    if (std::find(streams_.begin(), streams_.end(), stream) == streams_.end()) {
      streams_.push_back(stream);
    }
  }

  void add(LastingStream stream) {
    const OnDevice guard(device_);
    add(lasting_handle(stream));
    const auto keeps = [&](const Owner& keeper) { return keeper.get() == stream.keeper; };
    if (stream.keeper && std::none_of(keepers_.begin(), keepers_.end(), keeps)) {
      keepers_.emplace_back(Ref::borrow(stream.keeper));
    }
  }

  // The storage's deleter. Any thread runs it, with or without the GIL.
  static void drop(void* context) noexcept {
    if (!may_use_cuda()) return;
    auto* held = static_cast<Held*>(context);
    try {
      const RelaxedCapture relaxed;
      const bool on_current_device = c10::cuda::current_device() == held->device_;
      const Stream current = current_stream(held->device_);
      held->add(current);
      if (on_current_device) {
        held->skip_if_idle(current);
      } else {
        const OnDevice guard(held->device_);
        held->skip_if_idle(current);
      }
      if (!held->ready()) return reap_later(held);
      // A thread that Python knows releases the owner right here, where no capture is under way.
      if (!on_current_device || !PyGILState_GetThisThreadState()) return held->release();
      delete held;
    } catch (...) {
      // Leaks the owner, since the device may still use its memory.
    }
  }

  bool ready() override {
    if (streams_.empty() && events_.empty()) return true;
    const OnDevice guard(device_);
    if (std::any_of(streams_.begin(), streams_.end(), capturing)) return false;
    while (!streams_.empty()) {
      Event event(device_, streams_.back());
      // A capture that began meanwhile has taken the event in, and a query would invalidate it.
      if (capturing(streams_.back())) return false;
      events_.push_back(std::move(event));
      streams_.pop_back();
    }
    while (!events_.empty() && events_.back().done()) events_.pop_back();
    return events_.empty();
  }

  void release() noexcept override { release_with_gil(finish, this); }

 private:
  // Most tensors die on an idle stream, and that needs no event. Only the thread's own stream is
  // asked, since another thread could start to capture its stream at any moment.
  void skip_if_idle(Stream current) {
    if (capturing(current) || !succeeded(cudaStreamQuery(raw(current)))) return;
    streams_.erase(std::find(streams_.begin(), streams_.end(), current));
  }

  // The owner may free device memory, which would invalidate a capture that has begun by now.
  static void finish(void* context) {
    if (!may_use_cuda()) return;
    auto* held = static_cast<Held*>(context);
    try {
      const Stream current = current_stream(c10::cuda::current_device());
      if (current != kLegacyStream && capturing(current)) {
        held->add(current);
        return reap_later(held);
      }
    } catch (const c10::Error&) {
    }
    const RelaxedCapture relaxed;
    delete held;
  }

  std::vector<Owner> keepers_;
  Owner owner_;
  const DeviceIndex device_;
  c10::SmallVector<Stream, 3> streams_;  // whose work is not marked by an event yet
  std::vector<Event> events_;
};

}  // namespace

Owner hold(Owner owner, DeviceIndex device, LastingStream also) {
  watch_forks();
  auto held = std::make_unique<Held>(std::move(owner), device);
  if (also.handle != kNoStream) held->add(also);
  return Owner(held.release(), Held::drop);
}

void record_stream(const c10::Storage& storage, LastingStream stream) {
  c10::DataPtr& memory = storage.mutable_data_ptr();
  if (!memory.get()) return;
  const c10::Device device = memory.device();
  if (storage.allocator()) {
    // torch's allocator uses the handle at some later time, so the stream has to stay for good.
    static auto& kept = *new std::unordered_set<Stream>;
    if (stream.keeper && kept.insert(stream.handle).second) Py_INCREF(stream.keeper);
    const OnDevice guard(device.index());
    const Stream handle = lasting_handle(stream);
    return c10::cuda::CUDACachingAllocator::recordStream(
        memory, handle == kLegacyStream
                    ? c10::cuda::getDefaultCUDAStream(device.index())
                    : c10::cuda::getStreamFromExternal(raw(handle), device.index()));
  }
  if (memory.get_deleter() != Held::drop) {
    // Foreign memory that came in through torch's own functions.
    void* data = memory.get();
    Owner held =
        hold(Owner::of(std::make_unique<c10::DataPtr>(std::move(memory))), device.index(), {});
    memory = c10::DataPtr(data, held.release(), Held::drop, device);
  }
  static_cast<Held*>(memory.get_context())->add(stream);
}

}  // namespace tc::cuda
