// Asks the CUDA driver about a pointer without linking to it, loading it or starting it.
#pragma once

namespace tc {

// True for device and managed memory. False for host memory, pinned or not, and for every pointer
// of a process that has not started the driver.
bool is_device_memory(const void* pointer);

}  // namespace tc
