#include "cuda/lifetime/stream_set.h"

#include "cuda/helper_streams.h"

#include <algorithm>

namespace tc::cuda {
namespace {

// Unlike a thread's id, it is never given to another thread.
uint64_t this_thread() {
  static std::atomic<uint64_t> threads{0};
  thread_local const uint64_t number = ++threads;
  return number;
}

void record_with_allocator(const c10::DataPtr& memory, Stream stream) {
  DeviceIndex device = memory.device().index();
  // The allocator aborts on a stream of another device than it was told. An event finds that out.
  if (stream != kLegacyStream && stream != current_stream(device)) {
    device = Event(device, stream).device();
  }
  record_stream_with_allocator(memory, as_torch_stream(stream, device));
}

}  // namespace

void StreamSet::insert(Reader reader) {
  const auto known = std::find_if(streams_.begin(), streams_.end(), [&](const Reader& other) {
    return other.handle == reader.handle && other.thread == reader.thread &&
           other.replaces == reader.replaces;
  });
  if (known == streams_.end()) return streams_.push_back(std::move(reader));
  // Of the legacy stream a name covers the most. Of any other, torch's use tells the most.
  const Kind first = reader.handle == kLegacyStream ? Kind::Named : Kind::Torch;
  if (reader.kind == first || known->kind == Kind::AtRelease) known->kind = reader.kind;
  if (!known->object) known->object = std::move(reader.object);
}

void StreamSet::add(LastingStream stream, Kind kind) {
  Reader reader{stream.handle, kind, 0, nullptr};
  if (stream.handle == kPerThreadStream) {
    reader.thread = this_thread();
  } else if (stream.handle != kLegacyStream && stream.object) {
    reader.object = Owner(Ref::borrow(stream.object));
  } else if (stream.handle != kLegacyStream) {
    // A stream that nobody keeps alive may be gone by the release. The legacy stream covers it if
    // it is a blocking one.
    reader.kind = Kind::Named;
    const OnDevice guard(device_);
    if (!capturing(stream.handle) && blocking(stream.handle)) {
      reader = {kLegacyStream, Kind::Named, 0, nullptr, stream.handle};
    }
  }
  insert(std::move(reader));
}

void StreamSet::add(LastingStream stream) {
  if (stream.handle == kLegacyStream || stream.handle != current_stream(device_)) {
    return add(stream, Kind::Named);
  }
  if (current_is_external(device_)) return add(stream, Kind::Torch);
  add_current();
}

void StreamSet::add_current() {
  const Stream current = current_stream(device_);
  if (current == kLegacyStream || !current_is_external(device_)) {
    return add_lasting(current);
  }
  add({current, find_stream_object(current, device_).get()}, Kind::Torch);
}

void StreamSet::add_lasting(Stream stream) {
  insert({stream, Kind::Torch, 0, nullptr});
}

void StreamSet::add_all(const StreamSet& other) {
  for (const Reader& reader : other.streams_) insert(reader);
}

void StreamSet::add_at_release(Stream current) {
  insert({current, Kind::AtRelease, current == kPerThreadStream ? this_thread() : 0, nullptr});
}

void StreamSet::forget_if_idle(Stream current) {
  const auto is_current = [&](const Reader& reader) {
    return reader.handle == current && reader.thread == 0 && !reader.is_any_blocking_stream();
  };
  if (std::any_of(streams_.begin(), streams_.end(), is_current) && !capturing(current) &&
      idle(current)) {
    streams_.erase(std::remove_if(streams_.begin(), streams_.end(), is_current), streams_.end());
  }
}

Stream StreamSet::stream_to_mark(const Reader& reader) const {
  // Another thread's per-thread stream has no name here, but it is a blocking stream.
  if (reader.handle == kPerThreadStream && reader.thread != this_thread()) return kLegacyStream;
  const bool own_work = reader.handle == kLegacyStream && !reader.is_any_blocking_stream();
  return own_work ? legacy_follower(device_) : reader.handle;
}

bool StreamSet::mark() {
  for (size_t i = streams_.size(); i-- > 0;) {
    const Stream stream = stream_to_mark(streams_[i]);
    if (capturing(stream) || capturing(streams_[i].handle)) continue;
    Event event(device_, stream);
    // A capture that began meanwhile has taken the event in, and a query would invalidate it.
    if (capturing(stream)) continue;
    marks_.push_back({stream, std::move(event)});
    // The object's destructor may run Python code, which must not happen under the callers' locks.
    if (streams_[i].object) stream_objects_.push_back(std::move(streams_[i].object));
    streams_.erase(streams_.begin() + i);
  }
  return streams_.empty();
}

Stream StreamSet::only_stream() const {
  if (marked() || streams_.size() != 1) return kNoStream;
  const Reader& reader = streams_.front();
  return reader.is_any_blocking_stream() || reader.thread ? kNoStream : reader.handle;
}

bool StreamSet::any_captured() const {
  return std::any_of(streams_.begin(), streams_.end(),
                     [](const Reader& reader) { return capturing(reader.handle); });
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

// The allocator records its event only when the block is freed, on a stream that has to exist then.
// It records none for the stream that the block was allocated on. kNoStream if the work is done.
Stream StreamSet::stream_for_allocator(const Reader& reader) const {
  const Stream stream = stream_to_mark(reader);
  if (stream == kLegacyStream) return kLegacyStream;  // only an event covers the blocking streams
  if (reader.handle == kLegacyStream) {
    if (!capturing(kLegacyStream) && idle(kLegacyStream)) return kNoStream;
    return reader.kind == Kind::AtRelease ? stream : kLegacyStream;
  }
  const bool torch_keeps_it = reader.kind == Kind::Torch ||
                              (stream == current_stream(device_) && !current_is_external(device_));
  if ((!torch_keeps_it || stream == kPerThreadStream) && !capturing(stream)) {
    const Event work(device_, stream);
    if (!capturing(stream)) return work.done() ? kNoStream : relay(device_, stream, work);
  }
  if (stream == kPerThreadStream) return kLegacyStream;
  keep_for_good(stream, reader.object);
  return stream;
}

void StreamSet::pass_to_allocator(const c10::DataPtr& memory, int64_t bytes) const {
  constexpr int64_t kWorthAsking = 1 << 20;
  const Stream current = current_stream(device_);
  for (const Reader& reader : streams_) {
    // The allocator cannot be given these external streams, so it cannot see that one is the
    // block's.
    const Stream meant = reader.replaces ? reader.replaces : reader.handle;
    const bool hidden = reader.kind != Kind::Torch || meant == kPerThreadStream;
    if (hidden && bytes >= kWorthAsking && meant == current && current_is_external(device_) &&
        allocated_on(memory, raw(meant)))
      continue;
    if (const Stream stream = stream_for_allocator(reader)) record_with_allocator(memory, stream);
  }
}

void StreamSet::declare_to_allocator(const c10::DataPtr& memory) const {
  for (const Reader& reader : streams_) {
    const Stream stream = reader.handle == kPerThreadStream ? kLegacyStream : reader.handle;
    keep_for_good(stream, reader.object);
    record_with_allocator(memory, stream);
  }
}

void StreamSet::pass_to(StreamSet& heir) const {
  // The heir may live long, and inherit many times.
  auto& marks = heir.marks_;
  marks.erase(marks.begin(), std::find_if_not(marks.begin(), marks.end(),
                                              [](const Mark& mark) { return mark.event.done(); }));
  StreamSet own(device_);
  own.streams_ = streams_;
  own.mark();
  std::move(own.marks_.begin(), own.marks_.end(), std::back_inserter(marks));
  heir.add_all(own);  // those that are being captured
}

}  // namespace tc::cuda
