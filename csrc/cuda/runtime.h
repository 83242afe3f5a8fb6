// Small helpers over the CUDA runtime.
#pragma once

#include "cpu/device/cuda.h"
#include "cuda/compat/torch_cuda.h"

#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>

namespace tc::cuda {

// The protocols' 1 and 2 are the runtime's own handles for the two default streams.
inline cudaStream_t raw(Stream stream) {
  return reinterpret_cast<cudaStream_t>(stream);
}

// Whether a call of the runtime succeeded. Clears its error, which torch's next check would report.
inline bool succeeded(cudaError_t status) {
  if (status != cudaSuccess) static_cast<void>(cudaGetLastError());
  return status == cudaSuccess;
}

// The legacy stream counts as captured while a blocking stream is: using it would end the capture.
inline bool capturing(Stream stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  const cudaError_t result = cudaStreamIsCapturing(raw(stream), &status);
  if (!succeeded(result)) return result == cudaErrorStreamCaptureImplicit;
  return status != cudaStreamCaptureStatusNone;
}

// Whether the stream has no work. CUDA does not promise that a query of the legacy stream covers
// the blocking streams. The stream must not be under capture, which a query would invalidate.
inline bool idle(Stream stream) {
  return succeeded(cudaStreamQuery(raw(stream)));
}

// Whether the stream and the legacy stream wait for each other.
inline bool blocking(Stream stream) {
  unsigned flags = cudaStreamNonBlocking;
  succeeded(cudaStreamGetFlags(raw(stream), &flags));
  return !(flags & cudaStreamNonBlocking);
}

// A device guard that costs one query if the device is current already. Nearly every runtime call
// needs one: on a thread that has set no device, it would create a context on device 0.
class OnDevice {
 public:
  explicit OnDevice(DeviceIndex device)
      : device_(device), previous_(c10::cuda::ExchangeDevice(device)) {}
  OnDevice(const OnDevice&) = delete;
  ~OnDevice() {
    if (previous_ != device_) succeeded(c10::cuda::MaybeSetDevice(previous_));
  }

  DeviceIndex previous() const { return previous_; }

 private:
  const DeviceIndex device_, previous_;
};

inline c10::cuda::CUDAStream torch_stream(DeviceIndex device) {
  // torch's first getCurrentCUDAStream() calls the runtime, and so needs the guard.
  [[maybe_unused]] static const bool started = [&] {
    const OnDevice guard(device);
    return c10::cuda::getCurrentCUDAStream(device), true;
  }();
  return c10::cuda::getCurrentCUDAStream(device);
}

inline c10::cuda::CUDAStream as_torch_stream(Stream stream, DeviceIndex device) {
  return stream == kLegacyStream ? c10::cuda::getDefaultCUDAStream(device)
                                 : c10::cuda::getStreamFromExternal(raw(stream), device);
}

inline Stream current_stream(DeviceIndex device) {
  return stream_from_handle(reinterpret_cast<uintptr_t>(torch_stream(device).stream()));
}

// Whether torch's current stream is a torch.cuda.ExternalStream, which torch does not keep alive.
inline bool current_is_external(DeviceIndex device) {
  return is_external(torch_stream(device));
}

// Lets this thread query streams and events without invalidating the capture of another stream.
class RelaxedCapture {
 public:
  RelaxedCapture() : exchanged_(succeeded(cudaThreadExchangeStreamCaptureMode(&mode_))) {}
  RelaxedCapture(const RelaxedCapture&) = delete;
  ~RelaxedCapture() {
    if (exchanged_) succeeded(cudaThreadExchangeStreamCaptureMode(&mode_));
  }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
  const bool exchanged_;
};

}  // namespace tc::cuda
