// The seam between the portable code and CUDA. csrc/cuda/ implements it; without_cuda.cpp stands in
// where that is not built. No call changes the current device or stream.
#pragma once

#include "cpu/copy/job.h"
#include "cpu/core/view.h"
#include "cpu/device/driver_probe.h"

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <chrono>
#include <optional>

namespace tc {

using c10::DeviceIndex;

struct DevicePointer {
  DeviceIndex device;
  char* address;  // as that device sees it
  bool on_current_device;
  PointerFacts facts;
};

inline AddressRange bytes_of(const ForeignView& view) {
  const Extent extent = view.extent();
  return {reinterpret_cast<uintptr_t>(view.data) + extent.begin, extent.end - extent.begin};
}

// For calls that may wait for the device. Any call that queues work does once the stream's queue is
// full, and so may an allocation. A host function in front of that work may need the GIL.
class MayBlock {
 public:
  MayBlock() {
    if (holds_gil()) released_.emplace();
  }

 private:
  std::optional<GilRelease> released_;
};

// A stream that will be needed after the call, and the object that keeps it alive, if one is known.
struct LastingStream {
  Stream handle = kNoStream;
  PyObject* object = nullptr;
};

// Keeps device memory from being reused under its readers. When the hold is dropped, the work that
// they have queued by then has to finish first. The methods need the GIL.
class Hold {
 public:
  // Takes what keeps the view's memory alive.
  virtual void keep(Owner owner, const ForeignView& view) = 0;

  // The same for a tensor, which may be exported and imported again any number of times. If the
  // memory is a storage's, only the first storage of that chain is kept.
  virtual void keep_for_tensor(Owner owner, const ForeignView& view) = 0;

  // Takes what only has to live until the hold is dropped.
  virtual void keep(Owner owner) = 0;

  virtual void add_stream(LastingStream stream) = 0;

  // torch's current stream, and the one that is current when the hold is dropped.
  virtual void add_torch_streams() = 0;

 protected:
  ~Hold() = default;
};

// For an owner that Cuda::hold() made.
inline Hold& as_hold(const Owner& owner) {
  return *static_cast<Hold*>(owner.get());
}

class Cuda {
 public:
  // Empty unless a device can reach the memory: device, managed or pinned host memory.
  virtual std::optional<DevicePointer> locate(const void* pointer) = 0;

  virtual int device_count() = 0;
  virtual Stream current_stream(DeviceIndex device) = 0;

  // Whether work on the stream is being captured into a graph.
  virtual bool capturing(DeviceIndex device, Stream stream) = 0;

  // Makes later work on `then` wait for the work now queued on `first`. The host does not wait.
  // Raises where that would break a graph capture.
  virtual void order(DeviceIndex device, Stream first, Stream then) = 0;

  // Makes torch's current stream wait for the legacy stream's own work, if there is any that a wait
  // for `declared` leaves out. It does nothing under graph capture.
  virtual void follow_default_stream(DeviceIndex device, Stream declared) = 0;

  // Blocks the host, without the GIL, until torch's current stream is idle.
  virtual void synchronize(DeviceIndex device) = 0;

  // Queues a strided, swapping and casting copy on torch's current stream.
  virtual void gather(DeviceIndex device, CopyJob job) = 0;

  // Calls `make` with `device` current.
  virtual void on_device(DeviceIndex device, c10::function_ref<void()> make) = 0;

  // Owns a Hold with no memory and no readers yet.
  virtual Owner hold(DeviceIndex device) = 0;

  // Blocks until the releases that wait for the device have run, except under graph capture.
  virtual void finish_releases(DeviceIndex device) = 0;

  // Keeps the storage's memory from being reused before the work on `stream` is done.
  virtual void record_stream(const c10::Storage& storage, LastingStream stream) = 0;

  // Bytes of torch's allocator that are safe to use on `stream` at once.
  virtual at::Tensor allocate(DeviceIndex device, Stream stream, int64_t bytes) = 0;

  // Keeps a stream of allocations alive for good, if the allocator would use it after their end.
  // It needs the GIL.
  virtual void keep_stream(LastingStream stream) = 0;

  // Keeps a block from reuse under the work that `stream` has queued now. It does nothing at
  // exit or in a forked child.
  virtual void keep_back(const at::Tensor& block, LastingStream stream) = 0;

  // Makes the stream's later work late, so that a missing wait for it shows.
  virtual void delay(DeviceIndex device, Stream stream, std::chrono::milliseconds time) = 0;

 protected:
  ~Cuda() = default;
};

// Null in a build without CUDA.
Cuda* cuda_if_built();

// Why the build has no CUDA, and what to do about it. The loader gives it to the module.
inline const char* why_no_cuda = nullptr;

// Starts torch's CUDA state. In a build without CUDA it raises, naming `source`.
Cuda& start_cuda(PyObject* source);

// Whether this thread has used CUDA through us.
inline thread_local bool cuda_started_here = false;

// Whether streams are ordered at all: `requested` is the sync argument.
bool sync_enabled(bool requested);

// The protocols pass only a stream's handle. If it is a library's current stream, which may be
// dropped before the array is, this finds its object. Else it is null.
Ref find_stream_object(Stream stream, DeviceIndex device);

// Calls the `current_stream` function of a Library record.
Stream ask_current_stream(PyObject* function, DeviceIndex device);

// The streams that the libraries with a `stream_object` are working on now.
c10::SmallVector<Stream, 2> library_streams(DeviceIndex device);

// Makes torch's current stream wait for what the producer has queued on the view's memory.
void wait_for_producer(Cuda& cuda, const ForeignView& view);

// Called before the host reads `data` for a transfer to `target`. If a stream can write there, the
// host waits for torch's current one, as torch does: it may still be downloading those values.
void wait_for_downloads(const void* data, c10::Device target);

// How many bytes of foreign memory on one device may wait for their release. The first call reads
// the environment, and needs the GIL.
int64_t hold_cap();

// Raises if torch's current stream is being captured, where `what` cannot be done.
void refuse_under_capture(Cuda& cuda, DeviceIndex device, const char* what);

// Raises where a DLPack producer's own ordering of torch's stream could invalidate a capture.
inline void check_producer_may_order(Cuda& cuda, DeviceIndex device) {
  refuse_under_capture(cuda, device, "ordering a DLPack producer's stream");
}

}  // namespace tc
