// How much memory this machine has.
#pragma once

#include <sys/sysinfo.h>

#include <cstdint>
#include <limits>

namespace tc {

// Its memory and swap. The kernel may grant more, and then kills the process while that is filled.
inline int64_t host_memory() {
  static const int64_t bytes = [] {
    struct sysinfo info;
    return sysinfo(&info) == 0
               ? static_cast<int64_t>(info.totalram + info.totalswap) * info.mem_unit
               : std::numeric_limits<int64_t>::max();
  }();
  return bytes;
}

}  // namespace tc
