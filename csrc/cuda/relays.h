// Relays: private streams that run no work, only wait for other streams, and are never destroyed.
// The functions need the device current.
#pragma once

#include "cuda/event.h"

namespace tc::cuda {

// A blocking stream, which waits for the legacy stream by CUDA's own rule. An event on it marks
// only the legacy stream's work. An event on the legacy stream itself would also wait for every
// blocking stream, and make them all wait in turn.
Stream legacy_relay(DeviceIndex device);

// A relay that is busy until `work`, an event on `source`, is done. Its handle stays valid after
// `source` has been destroyed.
Stream relay(DeviceIndex device, Stream source, const Event& work);

// The next relay in turn, for a caller that will make it wait later.
Stream next_relay(DeviceIndex device);

// Leaks the stream's object, for a stream that torch's allocator may use at any later time.
void keep_for_good(Stream stream, const std::shared_ptr<void>& stream_object);

}  // namespace tc::cuda
