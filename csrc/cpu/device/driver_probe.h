// Asks the CUDA driver about a pointer without linking to it, loading it or starting it.
#pragma once

#include <cstdint>

namespace tc {

// True for device and managed memory. False for host memory, pinned or not, and for every pointer
// of a process that has not started the driver.
bool is_device_memory(const void* pointer);

struct AddressRange {
  uintptr_t begin = 0;
  int64_t size = 0;
};

// What the driver handed out in one piece around the pointer. Empty if it does not know.
AddressRange driver_allocation(const void* pointer);

}  // namespace tc
