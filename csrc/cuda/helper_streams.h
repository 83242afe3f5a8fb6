// Streams of our own, which run nothing and stand for the work of other streams. They are never
// destroyed. Each function needs its device current.
#pragma once

#include "cuda/event.h"

namespace tc::cuda {

// An event on the legacy stream waits for every blocking stream, and makes them all wait in turn.
// An event on this stream, a blocking one, marks the legacy stream's own work and joins nothing.
Stream legacy_follower(DeviceIndex device);

// A stream that is busy until `work`, an event on `source`, is done. Unlike `source` it can be
// named at any later time.
Stream relay(DeviceIndex device, Stream source, const Event& work);

}  // namespace tc::cuda
