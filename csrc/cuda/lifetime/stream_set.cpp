#include "cuda/lifetime/stream_set.h"

#include "cuda/relays.h"

#include <algorithm>

namespace tc::cuda {
namespace {

// A number for this thread. Unlike a thread's id, it is never given to a later thread.
uint64_t this_thread() {
  static std::atomic<uint64_t> threads{0};
  thread_local const uint64_t number = ++threads;
  return number;
}

void record_with_allocator(const c10::DataPtr& memory, Stream stream) {
  DeviceIndex device = memory.device().index();
  // recordStream aborts if the stream is not of the device that it is told. An Event finds the
  // stream's true device.
  if (stream != kLegacyStream && stream != current_stream(device)) {
    device = Event(device, stream).device();
  }
  record_stream_with_allocator(memory, as_torch_stream(stream, device));
}

}  // namespace

void StreamSet::insert(Use use) {
  const auto known = std::find_if(uses_.begin(), uses_.end(), [&](const Use& other) {
    return other.handle == use.handle && other.thread == use.thread &&
           other.replaces == use.replaces;
  });
  if (known == uses_.end()) return uses_.push_back(std::move(use));
  known->kind = std::max(known->kind, use.kind);
  if (!known->object) known->object = std::move(use.object);
}

void StreamSet::add(LastingStream stream, Kind kind) {
  Use use{stream.handle, kind};
  if (stream.handle == kPerThreadStream) {
    use.thread = this_thread();
  } else if (stream.object) {
    use.object = Owner(Ref::borrow(stream.object));
  } else {
    // Nothing keeps a bare handle valid, so the stream may be gone by the release. If it is a
    // blocking one, an event on the legacy stream covers its work without naming it.
    use.kind = Kind::Foreign;
    const OnDevice guard(device_);
    if (!capturing(stream.handle) && blocking(stream.handle)) {
      use = {kLegacyStream, Kind::AllBlocking, 0, nullptr, stream.handle};
    }
  }
  insert(std::move(use));
}

void StreamSet::add(LastingStream stream) {
  if (stream.handle == kLegacyStream) return insert({kLegacyStream, Kind::AllBlocking});
  if (stream.handle != current_stream(device_)) return add(stream, Kind::Foreign);
  if (current_is_external(device_)) return add(stream, Kind::Permanent);
  add_current();
}

void StreamSet::add_current() {
  const Stream current = current_stream(device_);
  if (current == kLegacyStream || !current_is_external(device_)) return add_permanent(current);
  add({current, find_stream_object(current, device_).get()}, Kind::Permanent);
}

void StreamSet::add_permanent(Stream stream) {
  insert({stream, Kind::Permanent});
}

void StreamSet::add_all(const StreamSet& other) {
  for (const Use& use : other.uses_) insert(use);
}

void StreamSet::add_at_release(Stream current) {
  insert({current, Kind::AtRelease, current == kPerThreadStream ? this_thread() : 0});
}

void StreamSet::forget_if_idle(Stream current) {
  const auto is_current = [&](const Use& use) {
    return use.handle == current && use.thread == 0 && use.kind != Kind::AllBlocking;
  };
  if (std::any_of(uses_.begin(), uses_.end(), is_current) && !capturing(current) && idle(current)) {
    uses_.erase(std::remove_if(uses_.begin(), uses_.end(), is_current), uses_.end());
  }
}

Stream StreamSet::stream_to_mark(const Use& use) const {
  // No handle names another thread's per-thread stream. It is a blocking stream, though, so an
  // event on the legacy stream covers it.
  if (use.handle == kPerThreadStream && use.thread != this_thread()) return kLegacyStream;
  const bool own_work = use.handle == kLegacyStream && use.kind != Kind::AllBlocking;
  return own_work ? legacy_relay(device_) : use.handle;
}

bool StreamSet::mark() {
  for (size_t i = uses_.size(); i-- > 0;) {
    const Stream stream = stream_to_mark(uses_[i]);
    if (capturing(stream) || capturing(uses_[i].handle)) continue;
    Event event(device_, stream);
    // If another thread began a capture meanwhile, the event is part of it, and cudaEventQuery
    // would invalidate the capture.
    if (capturing(stream)) continue;
    marks_.push_back({stream, std::move(event)});
    // Keep the stream's object: its destructor may run Python code, and callers hold locks.
    if (uses_[i].object) stream_objects_.push_back(std::move(uses_[i].object));
    uses_.erase(uses_.begin() + i);
  }
  return uses_.empty();
}

Stream StreamSet::only_stream() const {
  if (marked() || uses_.size() != 1) return kNoStream;
  const Use& use = uses_.front();
  return use.kind == Kind::AllBlocking || use.thread ? kNoStream : use.handle;
}

bool StreamSet::any_captured() const {
  return std::any_of(uses_.begin(), uses_.end(),
                     [](const Use& use) { return capturing(use.handle); });
}

bool StreamSet::done(BusyStreams& busy) {
  if (!mark()) return false;
  for (; !marks_.empty(); marks_.pop_back()) {
    const Mark& last = marks_.back();
    if (busy.count(last.stream)) return false;
    if (!last.event.done()) {
      busy.insert(last.stream);
      return false;
    }
  }
  return true;
}

void StreamSet::wait() const {
  for (const Mark& mark : marks_) mark.event.wait();
}

// The stream to give to recordStream for `use`, or kNoStream if its work is done. The allocator
// records its event only when the block is freed, so a stream that may be gone by then is replaced
// by a relay. It records no event for the stream that the block was allocated on.
Stream StreamSet::stream_for_allocator(const Use& use) const {
  const Stream stream = stream_to_mark(use);
  if (stream == kLegacyStream) return kLegacyStream;  // a query would miss blocking streams
  if (use.handle == kLegacyStream) {
    if (!capturing(kLegacyStream) && idle(kLegacyStream)) return kNoStream;
    return use.kind == Kind::AtRelease ? stream : kLegacyStream;
  }
  const bool torch_keeps_it = use.kind == Kind::Permanent ||
                              (stream == current_stream(device_) && !current_is_external(device_));
  if ((!torch_keeps_it || stream == kPerThreadStream) && !capturing(stream)) {
    const Event work(device_, stream);
    if (!capturing(stream)) return work.done() ? kNoStream : relay(device_, stream, work);
  }
  if (stream == kPerThreadStream) return kLegacyStream;
  keep_for_good(stream, use.object);
  return stream;
}

void StreamSet::pass_to_allocator(const c10::DataPtr& memory, int64_t bytes) const {
  constexpr int64_t kWorthAsking = 1 << 20;
  const Stream current = current_stream(device_);
  for (const Use& use : uses_) {
    // A block needs no wait for the stream that it was allocated on. The allocator cannot see that
    // if it gets a relay or the legacy stream in that stream's place, so we ask, for a large block.
    const Stream meant = use.replaces ? use.replaces : use.handle;
    const bool hidden = use.kind != Kind::Permanent || meant == kPerThreadStream;
    if (hidden && bytes >= kWorthAsking && meant == current && current_is_external(device_) &&
        allocated_on(memory, raw(meant)))
      continue;
    if (const Stream stream = stream_for_allocator(use)) record_with_allocator(memory, stream);
  }
}

void StreamSet::declare_to_allocator(const c10::DataPtr& memory) const {
  for (const Use& use : uses_) {
    const Stream stream = use.handle == kPerThreadStream ? kLegacyStream : use.handle;
    keep_for_good(stream, use.object);
    record_with_allocator(memory, stream);
  }
}

void StreamSet::pass_to(StreamSet& heir) const {
  // Drop the heir's finished events, or a long-lived import would collect one for each export.
  auto& marks = heir.marks_;
  marks.erase(marks.begin(), std::find_if_not(marks.begin(), marks.end(),
                                              [](const Mark& mark) { return mark.event.done(); }));
  StreamSet own(device_);
  own.uses_ = uses_;
  own.mark();
  std::move(own.marks_.begin(), own.marks_.end(), std::back_inserter(marks));
  heir.add_all(own);  // the streams under capture, which mark() has left
}

}  // namespace tc::cuda
