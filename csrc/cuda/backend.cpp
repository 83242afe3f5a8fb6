// The CUDA side of the seam.
#include "cpu/core/error.h"
#include "cuda/event.h"
#include "cuda/gather.h"
#include "cuda/hold.h"

#include <c10/cuda/CUDAFunctions.h>

namespace tc {
namespace cuda {
namespace {

// Zero unless the stream itself is being captured.
unsigned long long capture_id(Stream stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  unsigned long long id = 0;
  const bool known = succeeded(cudaStreamGetCaptureInfo(raw(stream), &status, &id));
  return known && status == cudaStreamCaptureStatusActive ? id : 0;
}

// An event may join two streams of one capture. Across its border it would invalidate it.
bool needs_event_under_capture(Stream first, Stream then) {
  if (capturing(first)) {
    if (capture_id(first) != 0 && capture_id(first) == capture_id(then)) return true;
  } else {
    const RelaxedCapture relaxed;
    if (succeeded(cudaStreamQuery(raw(first)))) return false;
  }
  refuse(PyExc_RuntimeError,
         "cannot order a stream that is under CUDA graph capture against one that is not; convert "
         "before the capture starts, or use one stream for both libraries");
}

class Backend final : public Cuda {
 public:
  std::optional<DevicePointer> locate(const void* pointer) override {
    cudaPointerAttributes attributes{};
    if (!succeeded(cudaPointerGetAttributes(&attributes, pointer)) ||
        attributes.type == cudaMemoryTypeUnregistered) {
      return std::nullopt;
    }
    const auto device = static_cast<DeviceIndex>(attributes.device);
    char* address = static_cast<char*>(const_cast<void*>(pointer));
    if (attributes.type != cudaMemoryTypeHost) return DevicePointer{device, address};
    // Pinned memory has an address on a device only as seen from that device.
    const OnDevice guard(device);
    void* mapped = nullptr;
    if (!succeeded(cudaHostGetDevicePointer(&mapped, address, 0))) return std::nullopt;
    return DevicePointer{device, static_cast<char*>(mapped)};
  }

  int device_count() override { return c10::cuda::device_count(); }

  Stream current_stream(DeviceIndex device) override { return cuda::current_stream(device); }

  bool capturing(DeviceIndex device, Stream stream) override {
    const OnDevice guard(device);
    return cuda::capturing(stream);
  }

  void order(DeviceIndex device, Stream first, Stream then) override {
    if (first == then) return;
    const OnDevice guard(device);
    if ((cuda::capturing(first) || cuda::capturing(then)) &&
        !needs_event_under_capture(first, then)) {
      return;
    }
    const Event event(device, first);
    C10_CUDA_CHECK(cudaStreamWaitEvent(raw(then), event.get(), 0));
  }

  void synchronize(DeviceIndex device) override {
    const OnDevice guard(device);
    const GilRelease released;
    C10_CUDA_CHECK(cudaStreamSynchronize(raw(current_stream(device))));
  }

  void gather(DeviceIndex device, CopyJob job) override {
    const OnDevice guard(device);
    cuda::gather(std::move(job), current_stream(device));
  }

  void on_device(DeviceIndex device, c10::function_ref<void()> make) override {
    const OnDevice guard(device);
    make();
  }

  Owner hold(Owner owner, DeviceIndex device, LastingStream also) override {
    return cuda::hold(std::move(owner), device, also);
  }

  void record_stream(const c10::Storage& storage, LastingStream stream) override {
    cuda::record_stream(storage, stream);
  }
};

}  // namespace
}  // namespace cuda

Cuda* cuda_if_built() {
  static cuda::Backend backend;
  return &backend;
}

const char* why_no_cuda() {
  return nullptr;
}

}  // namespace tc
