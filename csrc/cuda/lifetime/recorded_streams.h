// The stream objects that record_stream() was given.
//
// Memory is held for all the work that such a stream has when the memory is freed, but the stream
// may be dropped long before. So whoever frees the memory is given a relay, which is made to wait
// for the stream at the first of those two moments. The stream object is kept until then.
#pragma once

#include "cuda/runtime.h"

namespace tc::cuda {

// Returns the relay. `memory` is any address that catch_up() will be given. The stream `ends` with
// its object, unless that only wraps it. It needs the GIL, and the stream must not be captured.
Stream watch_stream(const void* memory, DeviceIndex device, LastingStream stream, bool ends);

// Makes the relays of memory that is being freed wait for their streams. Any thread may call it.
void catch_up(const void* memory) noexcept;

}  // namespace tc::cuda
