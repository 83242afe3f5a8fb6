// The stream objects that record_stream() was given.
//
// The memory is held for all the work that such a stream has when the memory is freed, but the
// program may drop the stream long before. So whoever frees the memory is given a relay instead.
// The relay is made to wait for the stream when the memory is freed or the stream is dropped,
// whichever comes first. The stream's object is kept until then.
#pragma once

#include "cuda/runtime.h"

namespace tc::cuda {

// Returns the relay. `memory` is the address that catch_up() will be given. `ends` tells whether
// the stream is destroyed with its object, which is not so for a wrapper. Needs the GIL, and the
// stream must not be under capture.
Stream watch_stream(const void* memory, DeviceIndex device, LastingStream stream, bool ends);

// Called as `memory` is freed: makes its relays wait for their streams. Any thread may call it.
void catch_up(const void* memory) noexcept;

}  // namespace tc::cuda
