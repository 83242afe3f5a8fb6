// The streams that may be using some memory, and the work that they had queued when it was let go.
#pragma once

#include "cuda/event.h"

#include <c10/core/Allocator.h>

#include <unordered_set>
#include <vector>

namespace tc::cuda {

// Streams whose oldest polled event is not done. Their later events need no query.
using BusyStreams = std::unordered_set<Stream>;

// add() and add_current() need the GIL. The others need the device current, and capture relaxed.
class StreamSet {
 public:
  explicit StreamSet(DeviceIndex device) : device_(device) {}

  void add(LastingStream stream);
  // torch's current stream.
  void add_current();

  // A stream that never ends.
  void add_permanent(Stream stream);

  void add_all(const StreamSet& other);

  // torch's current stream, at the time of a release. It may belong to another device.
  void add_at_release(Stream current);

  // Forgets torch's current stream if it is idle, which saves an event. Other streams are not
  // asked, since their threads could start a capture at any moment.
  void forget_if_idle(Stream current);

  // Marks each stream's work by an event. False if a stream is being captured and has to wait.
  bool mark();

  bool any_captured() const;

  DeviceIndex device() const { return device_; }
  size_t size() const { return uses_.size(); }
  bool marked() const { return !marks_.empty(); }
  bool empty() const { return uses_.empty() && marks_.empty(); }

  // The one stream that all streams are, before any work is marked. Else kNoStream.
  Stream only_stream() const;

  // Whether all the work is done. It never blocks.
  bool done(BusyStreams& busy);

  // Blocks until the marked work is done.
  void wait() const;

  // Leaves it to torch's allocator to keep the block from reuse under the work that is queued now.
  void pass_to_allocator(const c10::DataPtr& memory, int64_t bytes) const;

  // The same for all the work that will have been queued when the block is freed.
  void declare_to_allocator(const c10::DataPtr& memory) const;

  // Leaves it to `heir` to wait for the work that is queued now.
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
