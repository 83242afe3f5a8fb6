#include "cuda/hold.h"

#include "cpu/compat/storage_lease.h"
#include "cpu/compat/torch_tensors.h"
#include "cuda/backlog.h"

#include <algorithm>
#include <mutex>

namespace tc::cuda {
namespace {

// Guards the readers of the holds that storages own. Any thread may add to those.
std::mutex& storage_holds = *new std::mutex;

class DeviceHold final : public Hold, public Pending {
 public:
  using Pending::Pending;

  void keep(Owner owner, const ForeignView& view) override {
    const Extent extent = view.extent();
    const auto begin = reinterpret_cast<uintptr_t>(view.data) + extent.begin;
    keep(std::move(owner), {begin, extent.end - extent.begin}, view.backing);
  }

  void keep_for_tensor(Owner owner, const ForeignView& view) override {
    keep(std::move(owner), view);
    const DeviceHold* earlier = view.backing.storage ? of(allocation_of(*view.backing.storage)) : nullptr;
    c10::StorageImpl* first = earlier ? earlier->kept_.front().backing.storage : nullptr;
    if (!first) return;
    const c10::Storage storage(c10::intrusive_ptr<c10::StorageImpl>::reclaim_copy(first));
    kept_.back().backing = {first};
    kept_.back().owner = Owner::of(std::make_unique<StorageLease>(storage));
  }

  void keep(Owner owner) override { keep(std::move(owner), {}, {}); }

  void keep(Owner owner, AddressRange range, Backing backing) {
    kept_.push_back({std::move(owner), range, backing});
  }

  void add_reader(LastingStream stream) override { readers.add(stream); }

  void add_torch_readers() override {
    readers.add_current();
    torch_reads_ = true;
  }

  // Null unless the memory was imported.
  static DeviceHold* of(const c10::DataPtr& memory) {
    return from_context(context_if_freed_by(memory, drop));
  }

  // The deleter of the hold's owner. Any thread runs it, with or without the GIL.
  static void drop(void* context) noexcept {
    if (!may_use_cuda()) return;
    try {
      from_context(context)->let_go();
    } catch (...) {
      // Leaks the owners, since the device may still use their memory.
    }
  }

 private:
  struct Kept {
    Owner owner;
    AddressRange range;
    Backing backing;
  };

  static DeviceHold* from_context(void* context) {
    return static_cast<DeviceHold*>(static_cast<Hold*>(context));
  }

  // Leaves the readers to whatever will free the storage's memory in the end: torch's allocator, or
  // the hold of an import. False if it is neither.
  bool pass_readers_to(c10::StorageImpl* storage) {
    if (!storage) return false;
    const c10::DataPtr& memory = allocation_of(*storage);
    if (in_torch_allocator(memory)) {
      if (frees_in_stream_order() && readers.any_captured()) return false;
      readers.pass_to_allocator(memory, storage->nbytes());
      return true;
    }
    DeviceHold* import = of(memory);
    if (!import) return false;
    if (pass_readers_to(import->kept_.front().backing.storage)) return true;
    const std::lock_guard lock(storage_holds);
    readers.pass_to(import->readers);
    return true;
  }

  void let_go() {
    const OnDevice guard(device);
    const RelaxedCapture relaxed;
    const Stream current = current_stream(device);
    if (torch_reads_) readers.add_at_release(current);
    readers.forget_if_idle(current);
    for (Kept& kept : kept_) {
      // Events that this hold has inherited cannot be passed on.
      if (kept.range.size == 0 || (!readers.marked() && pass_readers_to(kept.backing.storage)))
        kept.owner.reset();
    }
    kept_.erase(std::remove_if(kept_.begin(), kept_.end(), [](Kept& kept) { return !kept.owner; }),
                kept_.end());
    if (kept_.empty()) {
      delete this;
    } else {
      release_after_readers(captured_stream(current, guard.previous()));
    }
  }

  // The stream that torch is capturing on this thread, on the hold's device or on the caller's.
  Stream captured_stream(Stream current, DeviceIndex callers_device) const {
    for (const Stream stream :
         {current, callers_device == device ? kLegacyStream : current_stream(callers_device)}) {
      if (stream != kLegacyStream && capturing(stream)) return stream;
    }
    return kNoStream;
  }

  void release_after_readers(Stream captured) {
    if (BusyStreams busy; captured != kNoStream || !readers.done(busy)) {
      for (const Kept& kept : kept_) footprints.push_back(measure(kept.range, kept.backing));
      if (captured != kNoStream) return postpone(captured);
      release_later(this, finish, true);
    } else if (PyGILState_GetThisThreadState()) {
      delete this;
    } else {
      queue_release(finish, static_cast<Pending*>(this));
    }
  }

  // An owner may free device memory, which would invalidate the capture.
  void postpone(Stream captured) {
    readers.add_at_release(captured);
    release_later(this, finish, false);
  }

  static void finish(void* context) {
    if (!may_use_cuda()) return;
    auto* hold = static_cast<DeviceHold*>(static_cast<Pending*>(context));
    try {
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
  bool torch_reads_ = false;
};

}  // namespace

Owner hold(DeviceIndex device) {
  watch_forks();
  return Owner(static_cast<Hold*>(new DeviceHold(device)), DeviceHold::drop);
}

void record_stream(const c10::Storage& storage, LastingStream stream) {
  c10::DataPtr& memory = storage.mutable_data_ptr();
  if (!memory.get()) return;
  const c10::Device device = memory.device();
  Readers named(device.index());
  named.add(stream);
  if (in_torch_allocator(memory)) return named.declare_to_allocator(memory);
  if (!DeviceHold::of(memory)) {
    // Foreign memory that came in through torch's own functions.
    void* data = memory.get();
    Owner owner = hold(device.index());
    auto& hold = static_cast<DeviceHold&>(as_hold(owner));
    hold.add_torch_readers();
    hold.keep(Owner::of(std::make_unique<c10::DataPtr>(std::move(memory))),
              {reinterpret_cast<uintptr_t>(data), static_cast<int64_t>(storage.nbytes())}, {});
    memory = c10::DataPtr(data, owner.release(), DeviceHold::drop, device);
  }
  const std::lock_guard lock(storage_holds);
  DeviceHold::of(memory)->readers.add_all(named);
}

}  // namespace tc::cuda
