// How much memory this process can have. A container's limit counts, as does that of any cgroup.
#pragma once

#include <cstdint>
#include <string>

namespace tc {

struct HostMemory {
  int64_t total;      // with swap
  int64_t available;  // without swapping. Cached files count as available.
};

// Reads /proc and /sys under `root`, which takes about 0.1 ms. It needs no GIL.
HostMemory read_host_memory(const std::string& root = "");

// The total. The kernel may grant more, and then kills the process while that is filled.
inline int64_t host_memory() {
  static const int64_t bytes = read_host_memory().total;
  return bytes;
}

// Whether a copy that nobody asked for is affordable: it takes under a quarter of what is
// available.
bool can_spare(int64_t bytes);

}  // namespace tc
