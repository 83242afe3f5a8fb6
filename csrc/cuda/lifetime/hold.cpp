#include "cuda/lifetime/hold.h"

#include "cpu/compat/storage_lease.h"
#include "cpu/compat/torch_tensors.h"
#include "cpu/core/callbacks.h"
#include "cuda/lifetime/pending_releases.h"
#include "cuda/lifetime/recorded_streams.h"

#include <algorithm>
#include <mutex>

namespace tc::cuda {
namespace {

// Guards `streams` of each hold that is a storage's deleter. Any thread that has the storage may
// add to them.
std::mutex& storage_holds = *new std::mutex;

// Adds a relay in place of the stream where it can, so that the stream may end before the memory
// does. `freed_as` is the address that catch_up() will be given, or null if nothing will call it.
void add_recorded(StreamSet& streams, LastingStream stream, const void* freed_as) {
  const OnDevice guard(streams.device());
  if (!freed_as || !stream.object || stream.handle <= kPerThreadStream ||
      capturing(stream.handle)) {
    return streams.add(stream);
  }
  const bool ends = call(callbacks.owns_its_stream, {stream.object}).get() == Py_True;
  streams.add_permanent(watch_stream(freed_as, streams.device(), stream, ends));
}

class DeviceHold final : public Hold, public PendingRelease {
 public:
  using PendingRelease::PendingRelease;

  void keep(Owner owner, const ForeignView& view) override {
    c10::StorageImpl* storage = view.backing.storage;
    if (storage && !storage->allocator() && storage->device().is_cuda() &&
        !in_torch_allocator(allocation_of(*storage)))
      adopt(*storage);
    keep(std::move(owner), bytes_of(view), view.backing);
  }

  void keep_for_tensor(Owner owner, const ForeignView& view) override {
    keep(std::move(owner), view);
    const DeviceHold* earlier =
        view.backing.storage ? of(allocation_of(*view.backing.storage)) : nullptr;
    c10::StorageImpl* first = earlier ? earlier->kept_.front().backing.storage : nullptr;
    if (!first) return;
    const c10::Storage storage(c10::intrusive_ptr<c10::StorageImpl>::reclaim_copy(first));
    kept_.back().backing = {first};
    kept_.back().owner = lease_as_owner(storage);
  }

  void keep(Owner owner) override { keep(std::move(owner), {}, {}); }

  void keep(Owner owner, AddressRange range, Backing backing) {
    kept_.push_back({std::move(owner), range, backing});
  }

  void add_stream(LastingStream stream) override {
    // A long-lived export may meet any number of streams. Keep only the first few alive.
    constexpr size_t kMostKeptStreams = 8;
    streams.size() < kMostKeptStreams ? streams.add(stream) : add_recorded(streams, stream, this);
  }

  void add_torch_streams() override {
    streams.add_current();
    torch_uses_ = true;
  }

  // The hold that is this allocation's deleter, as for an imported tensor. Else null.
  static DeviceHold* of(const c10::DataPtr& memory) {
    return from_context(context_if_freed_by(memory, drop));
  }

  // The hold of a storage that torch's allocator does not own. A storage from torch's own
  // from_dlpack() has none, and is given one here so that streams can be added. Needs the GIL.
  static DeviceHold& adopt(c10::StorageImpl& storage) {
    c10::DataPtr& memory = allocation_of(storage);
    if (DeviceHold* known = of(memory)) return *known;
    void* data = memory.get();
    const c10::Device device = memory.device();
    auto adopted = std::make_unique<DeviceHold>(device.index());
    adopted->add_torch_streams();
    // That call ran Python code, during which another thread may have adopted the storage.
    if (DeviceHold* known = of(memory)) return *known;
    adopted->keep(Owner::of(std::make_unique<c10::DataPtr>(std::move(memory))),
                  {reinterpret_cast<uintptr_t>(data), static_cast<int64_t>(storage.nbytes())}, {});
    memory = c10::DataPtr(data, static_cast<Hold*>(adopted.get()), drop, device);
    return *adopted.release();
  }

  // The deleter of the Owner that hold() returns. Any thread runs it, with or without the GIL.
  static void drop(void* context) noexcept {
    if (!may_use_cuda()) return;
    try {
      DeviceHold* hold = from_context(context);
      if (thread_may_call_cuda(hold->device)) return hold->let_go();
      if (std::exchange(hold->torch_uses_, false)) {
        hold->streams.add_at_release(current_stream(hold->device));
      }
      queue_release(resume, static_cast<PendingRelease*>(hold));
    } catch (...) {
      // Leaks the owners, since the device may still use their memory.
    }
  }

 private:
  struct Kept {
    Owner owner;
    AddressRange range;
    Backing backing;
    bool passed = false;  // torch's allocator or another hold waits for the streams instead
  };

  static DeviceHold* from_context(void* context) {
    return static_cast<DeviceHold*>(static_cast<Hold*>(context));
  }

  static DeviceHold* from_pending(void* context) {
    return static_cast<DeviceHold*>(static_cast<PendingRelease*>(context));
  }

  // Continues a drop() that began on a thread that may not call CUDA. The thread that runs the
  // queue may be such a thread too, and then tries again later.
  static void resume(void* context) {
    if (!may_use_cuda()) return;
    DeviceHold* hold = from_pending(context);
    thread_may_call_cuda(hold->device) ? drop(static_cast<Hold*>(hold)) : retry_later(hold, resume);
  }

  // Leaves the wait for the streams to whatever will free the storage's memory in the end: torch's
  // allocator, or the hold of an import. False if neither can take it over.
  bool pass_streams_to(c10::StorageImpl* storage) {
    if (!storage) return false;
    const c10::DataPtr& memory = allocation_of(*storage);
    if (in_torch_allocator(memory)) {
      if (frees_in_stream_order() && streams.any_captured()) return false;
      streams.pass_to_allocator(memory, storage->nbytes());
      return true;
    }
    DeviceHold* import = of(memory);
    if (!import) return false;
    if (pass_streams_to(import->kept_.front().backing.storage)) return true;
    const std::lock_guard lock(storage_holds);
    streams.pass_to(import->streams);
    return true;
  }

  // Releases the owners now if the streams are done, and else becomes a pending release.
  void let_go() {
    const OnDevice guard(device);
    const RelaxedCapture relaxed;
    const Stream current = current_stream(device);
    if (torch_uses_) streams.add_at_release(current);
    catch_up(this);
    streams.forget_if_idle(current);
    const Stream captured = captured_stream(current, guard.previous());
    const Stream only_stream = streams.only_stream();
    const bool busy = pass_or_mark_streams();
    if (!busy && captured == kNoStream) return delete_on_a_python_thread();

    const auto drop_and_measure = [&] {
      for (Kept& kept : kept_) {
        if (kept.passed) {
          kept.owner.reset();
        } else if (captured != kNoStream) {
          blocks.push_back(measure(kept.range));
        } else if (const HeldBlock found =
                       measure(kept.range, kept.owner, kept.backing, only_stream);
                   kept.owner) {
          blocks.push_back(found);
        }
      }
    };
    if (!try_with_gil(drop_and_measure)) {
      for (const Kept& kept : kept_) blocks.push_back(measure(kept.range));
    }
    if (captured == kNoStream) return release_under_cap(this, finish);
    blocks.empty() ? delete_on_a_python_thread() : postpone(captured);
  }

  // Passes on what can be passed on, and records events for the rest. True if this hold still has
  // to wait for some work.
  bool pass_or_mark_streams() {
    std::optional<MayBlock> unlocked;
    if (!streams.empty()) unlocked.emplace();
    bool all_passed = true;
    for (Kept& kept : kept_) {
      // Only streams can be passed on, not the events that an export's hold has left to this one.
      kept.passed =
          kept.range.size == 0 || (!streams.marked() && pass_streams_to(kept.backing.storage));
      all_passed &= kept.passed;
    }
    BusyStreams busy;
    return !all_passed && !streams.done(busy);
  }

  void delete_on_a_python_thread() {
    if (!try_with_gil([this] { delete this; }))
      queue_release(finish, static_cast<PendingRelease*>(this));
  }

  // The stream that torch is capturing on this thread, on the hold's device or on the caller's.
  Stream captured_stream(Stream current, DeviceIndex callers_device) const {
    for (const Stream stream :
         {current, callers_device == device ? kLegacyStream : current_stream(callers_device)}) {
      if (stream != kLegacyStream && capturing(stream)) return stream;
    }
    return kNoStream;
  }

  // Stays pending until the capture ends: an owner may call cudaFree, which would invalidate it.
  void postpone(Stream captured) {
    streams.add_at_release(captured);
    release_later(this, finish);
  }

  static void finish(void* context) {
    if (!may_use_cuda()) return;
    DeviceHold* hold = from_pending(context);
    try {
      if (!thread_may_call_cuda(hold->device)) return retry_later(hold, finish);
      const OnDevice guard(hold->device);
      const RelaxedCapture relaxed;
      const Stream captured = hold->captured_stream(current_stream(hold->device), guard.previous());
      if (captured != kNoStream) return hold->postpone(captured);
      delete hold;
    } catch (const c10::Error&) {
      // The device is lost, and its memory with it.
    }
  }

  c10::SmallVector<Kept, 1> kept_;
  bool torch_uses_ = false;
};

}  // namespace

Owner hold(DeviceIndex device) {
  watch_forks();
  return Owner(static_cast<Hold*>(new DeviceHold(device)), DeviceHold::drop);
}

void record_stream(const c10::Storage& storage, LastingStream stream) {
  const c10::DataPtr& memory = storage.mutable_data_ptr();
  if (!memory.get()) return;
  watch_forks();
  StreamSet named(memory.device().index());
  if (in_torch_allocator(memory)) {
    add_recorded(named, stream,
                 stream.object && call_before_frees(catch_up) ? memory.get() : nullptr);
    return named.declare_to_allocator(memory);
  }
  DeviceHold& hold = DeviceHold::adopt(*impl_of(storage));
  add_recorded(named, stream, &hold);
  const MayBlock unlocked;
  const std::lock_guard lock(storage_holds);
  hold.streams.add_all(named);
}

}  // namespace tc::cuda
