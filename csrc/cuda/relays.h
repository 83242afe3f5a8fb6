// Streams that are never destroyed. Ours run nothing and stand for the work of other streams. Their
// functions need the device current.
#pragma once

#include "cuda/event.h"

namespace tc::cuda {

// An event on the legacy stream waits for every blocking stream, and makes them all wait in turn.
// An event on this stream, a blocking one, marks the legacy stream's own work and joins nothing.
Stream legacy_relay(DeviceIndex device);

// A stream that is busy until `work`, an event on `source`, is done. Unlike `source` it can be
// named at any later time.
Stream relay(DeviceIndex device, Stream source, const Event& work);

// One of the same streams, for a caller that makes it wait later. They take turns.
Stream next_relay(DeviceIndex device);

// For another library's stream that torch's allocator will name at some unknown later time.
void keep_for_good(Stream stream, const std::shared_ptr<void>& stream_object);

}  // namespace tc::cuda
