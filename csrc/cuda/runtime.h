// Small helpers over the CUDA runtime.
#pragma once

#include "cpu/device/cuda.h"

#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>

namespace tc::cuda {

// The protocols' 1 and 2 are the runtime's own handles for the two default streams.
inline cudaStream_t raw(Stream stream) {
  return reinterpret_cast<cudaStream_t>(stream);
}

inline Stream current_stream(DeviceIndex device) {
  const auto handle = reinterpret_cast<Stream>(c10::cuda::getCurrentCUDAStream(device).stream());
  return handle == 0 ? kLegacyStream : handle;
}

// For a call that may fail. It leaves no error behind for the next one.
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

// A device guard that costs one query where the device is current already.
class OnDevice {
 public:
  explicit OnDevice(DeviceIndex device) {
    if (c10::cuda::current_device() != device) guard_.set_index(device);
  }

 private:
  c10::cuda::OptionalCUDAGuard guard_;
};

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
