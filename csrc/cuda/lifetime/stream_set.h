// The streams that may be using some memory. To "mark" a stream is to record an event on it, which
// then stands for the work that it had queued.
#pragma once

#include "cuda/event.h"

#include <c10/core/Allocator.h>

#include <unordered_set>
#include <vector>

namespace tc::cuda {

// Streams on which this round of polling has found an event that is not done. Their later events
// cannot be done either, and need no query.
using BusyStreams = std::unordered_set<Stream>;

// add() and add_current() need the GIL. The others need the device current, and capture relaxed.
class StreamSet {
 public:
  explicit StreamSet(DeviceIndex device) : device_(device) {}

  void add(LastingStream stream);
  void add_current();  // torch's current stream

  // For a stream that is never destroyed: torch's own, or a relay.
  void add_permanent(Stream stream);

  void add_all(const StreamSet& other);

  // Adds the stream that is current in torch as the hold is dropped. It may be another device's.
  void add_at_release(Stream current);

  // Forgets torch's current stream if it is idle, which saves an event. No other stream is queried:
  // its thread could start a capture at any moment, and a query would invalidate that.
  void forget_if_idle(Stream current);

  // Marks each stream. False if one is being captured, and so cannot be marked yet.
  bool mark();

  bool any_captured() const;

  DeviceIndex device() const { return device_; }
  size_t size() const { return uses_.size(); }
  bool marked() const { return !marks_.empty(); }
  bool empty() const { return uses_.empty() && marks_.empty(); }

  // The set's stream if it has exactly one, with a handle that any thread can use, and nothing is
  // marked yet. Else kNoStream.
  Stream only_stream() const;

  // Marks the streams, and tells whether all the marked work is done. Never blocks.
  bool done(BusyStreams& busy);

  // Blocks until the marked work is done.
  void wait() const;

  // Has torch's allocator keep the block from reuse until the work that is queued now is done.
  void pass_to_allocator(const c10::DataPtr& memory, int64_t bytes) const;

  // As pass_to_allocator(), but for all the work that is queued by the time the block is freed.
  void declare_to_allocator(const c10::DataPtr& memory) const;

  // Marks the streams, and gives the events to `heir`, which then waits for them.
  void pass_to(StreamSet& heir) const;

 private:
  // From weakest to strongest. A stream that is added twice keeps the stronger kind.
  enum class Kind : uint8_t {
    AtRelease,    // torch's current stream as the hold was dropped, which may never have used it
    Foreign,      // its handle may be invalid once the hold is gone
    Permanent,    // its handle stays valid, or is kept valid, so torch's allocator may be given it
    AllBlocking,  // the legacy stream together with every blocking stream
  };
  struct Use {
    Stream handle;
    Kind kind;
    uint64_t thread = 0;                // for the per-thread stream, the number of its thread
    std::shared_ptr<void> object = {};  // keeps the handle valid
    Stream replaces = kNoStream;        // for AllBlocking, the bare handle. It may be dangling.
  };
  struct Mark {
    Stream stream;
    Event event;
  };

  void add(LastingStream stream, Kind kind);
  void insert(Use use);
  Stream stream_to_mark(const Use& use) const;
  Stream stream_for_allocator(const Use& use) const;

  const DeviceIndex device_;
  c10::SmallVector<Use, 2> uses_;                      // whose work is not marked yet
  std::vector<Mark> marks_;                            // oldest first
  std::vector<std::shared_ptr<void>> stream_objects_;  // of the marked streams
};

}  // namespace tc::cuda
