// The seam between the portable code and CUDA. csrc/cuda/ implements it; without_cuda.cpp stands in
// where that is not built. No call changes the current device or stream.
#pragma once

#include "cpu/copy/job.h"
#include "cpu/core/view.h"

#include <c10/core/Storage.h>
#include <c10/util/FunctionRef.h>

#include <optional>

namespace tc {

using c10::DeviceIndex;

struct DevicePointer {
  DeviceIndex device;
  char* address;  // as that device sees it
};

// A stream that will be needed after the call, and the object that keeps it alive, if one is known.
struct LastingStream {
  Stream handle = kNoStream;
  PyObject* keeper = nullptr;
};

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

  // Blocks the host, without the GIL, until torch's current stream is idle.
  virtual void synchronize(DeviceIndex device) = 0;

  // Queues a strided, swapping and casting copy on torch's current stream.
  virtual void gather(DeviceIndex device, CopyJob job) = 0;

  // Calls `make` with `device` current.
  virtual void on_device(DeviceIndex device, c10::function_ref<void()> make) = 0;

  // Wraps `owner`, so that dropping the result releases it only after the work that is queued by
  // then: on the stream that is current now, on the one that is current then, and on `also`.
  virtual Owner hold(Owner owner, DeviceIndex device, LastingStream also = {}) = 0;

  // Keeps the storage's memory from being reused before the work on `stream` is done.
  virtual void record_stream(const c10::Storage& storage, LastingStream stream) = 0;

 protected:
  ~Cuda() = default;
};

// Null in a build without CUDA.
Cuda* cuda_if_built();

// Why the build has no CUDA, and what to do about it. Null if it has.
const char* why_no_cuda();

// Starts torch's CUDA state. In a build without CUDA it raises, naming `source`.
Cuda& start_cuda(PyObject* source);

// Whether streams are ordered at all: `requested` is the sync argument.
bool sync_enabled(bool requested);

// The protocols pass only a stream's handle. If it is CuPy's current stream, which may be dropped
// before the array is, this finds its object. Else it is null.
Ref find_stream_keeper(Stream stream);

// Raises if torch's current stream is being captured, where `what` cannot be done.
void refuse_under_capture(Cuda& cuda, DeviceIndex device, const char* what);

}  // namespace tc
