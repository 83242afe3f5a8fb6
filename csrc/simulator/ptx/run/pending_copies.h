// A warp's asynchronous copies. Data arrives only when its thread waits for it, so a kernel that
// forgets to wait reads stale shared memory every time.
#pragma once

#include <cstring>

#include "simulator/ptx/run/lanes.h"

namespace sim::ptx {

class PendingCopies {
 public:
  bool empty() const { return copies_.empty(); }

  // Zeros follow the bytes that are read.
  void add(uint32_t lane, char* destination, uint32_t size, const char* source, uint32_t read) {
    Copy& copy = copies_.emplace_back(Copy{destination, size, lane, commits_[lane], {}});
    if (read) std::memcpy(copy.data, source, read);
  }

  void commit(Mask lanes) {
    for (uint32_t lane : Lanes{lanes}) ++commits_[lane];
  }

  // Completes all committed groups but the latest few.
  void complete(Mask lanes, int64_t groups_left) {
    std::erase_if(copies_, [&](const Copy& copy) {
      const bool is_due = lanes >> copy.lane & 1 && commits_[copy.lane] - copy.group > groups_left;
      if (is_due) std::memcpy(copy.destination, copy.data, copy.size);
      return is_due;
    });
  }

  void complete_all(Mask lanes) { complete(lanes, -1); }

 private:
  struct Copy {
    char* destination;
    uint32_t size, lane;
    int64_t group;
    char data[16];
  };

  std::vector<Copy> copies_;
  std::array<int64_t, kWarpSize> commits_{};
};

}  // namespace sim::ptx
