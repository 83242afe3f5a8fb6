// Calls that tell of errors.
#include <utility>

#include "simulator/driver/entry_points.h"

using namespace sim;

namespace {

struct Error {
  int number;
  const char *name, *text;
};

#define ERROR(name, text) {CUDA_ERROR_##name, "CUDA_ERROR_" #name, text}
// Those that the simulator returns. The runtime names its own, without a driver.
constexpr Error kErrors[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    ERROR(INVALID_VALUE, "invalid argument"),
    ERROR(OUT_OF_MEMORY, "out of memory"),
    ERROR(NOT_INITIALIZED, "initialization error"),
    ERROR(NO_DEVICE, "no device is visible"),
    ERROR(INVALID_DEVICE, "invalid device ordinal"),
    ERROR(INVALID_IMAGE, "the image is neither PTX, a cubin nor a fatbin"),
    ERROR(INVALID_CONTEXT, "invalid device context"),
    ERROR(INVALID_PTX, "the PTX is not valid"),
    ERROR(FILE_NOT_FOUND, "file not found"),
    ERROR(SHARED_OBJECT_INIT_FAILED, "a shared library could not be loaded"),
    ERROR(INVALID_HANDLE, "invalid resource handle"),
    ERROR(ILLEGAL_STATE, "the call is not allowed in the present state"),
    ERROR(NOT_FOUND, "named symbol not found"),
    ERROR(NOT_READY, "device not ready"),
    ERROR(PEER_ACCESS_ALREADY_ENABLED, "peer access is already enabled"),
    ERROR(PEER_ACCESS_NOT_ENABLED, "peer access has not been enabled"),
    ERROR(HOST_MEMORY_ALREADY_REGISTERED, "some of the host memory is registered already"),
    ERROR(HOST_MEMORY_NOT_REGISTERED, "the host memory is not registered"),
    ERROR(COOPERATIVE_LAUNCH_TOO_LARGE, "too many blocks in cooperative launch"),
    ERROR(NOT_PERMITTED, "operation not permitted"),
    ERROR(NOT_SUPPORTED, "operation not supported"),
    ERROR(STREAM_CAPTURE_UNSUPPORTED, "the call is not allowed during a capture"),
    ERROR(STREAM_CAPTURE_INVALIDATED, "an earlier error has invalidated the capture"),
    ERROR(STREAM_CAPTURE_MERGE, "the call would merge two captures"),
    ERROR(STREAM_CAPTURE_UNMATCHED, "the capture did not begin on this stream"),
    ERROR(STREAM_CAPTURE_UNJOINED, "a stream of the capture has not been joined"),
    ERROR(STREAM_CAPTURE_ISOLATION, "the capture would depend on work outside it"),
    ERROR(STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a capture"),
    ERROR(CAPTURED_EVENT, "the event was last recorded during a capture"),
    ERROR(INVALID_CLUSTER_SIZE, "the device has no clusters"),
    ERROR(UNKNOWN, "unknown error"),
};

const Error& error_of(int number) {
  for (const Error& error : kErrors) {
    if (error.number == number) return error;
  }
  return error_of(CUDA_ERROR_UNKNOWN);
}

}  // namespace

DRIVER(cuGetErrorName, Nothing, (int number, const char** name), put(name, error_of(number).name))
DRIVER(cuGetErrorString, Nothing, (int number, const char** text), put(text, error_of(number).text))

// The simulator prints what it has to say, and keeps no log.
DRIVER(cuLogsRegisterCallback, Nothing, (void*, void*, void** handle), put(handle, nullptr))
DRIVER(cuLogsUnregisterCallback, Nothing, (void*), )

EXPORTED(int, cudaGetLastError, ()) {
  const Entry entry;
  end_call();
  return std::exchange(last_error(__builtin_return_address(0)), cudaSuccess);
}

EXPORTED(int, cudaPeekAtLastError, ()) {
  const Entry entry;
  end_call();
  return last_error(__builtin_return_address(0));
}
