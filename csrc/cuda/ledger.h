// Counts the foreign memory that waits for its release. A buffer that is held twice counts once.
#pragma once

#include "cpu/device/cuda.h"
#include "cpu/device/driver_probe.h"

#include <limits>
#include <unordered_map>

namespace tc::cuda {

// The memory that an owner keeps from its pool, which may be far more than the view shows.
struct Footprint {
  AddressRange buffer;
  // The start of a driver allocation above the cap that `buffer` lies in, else 0. That is a pool's
  // arena, or else one huge array of which `buffer` is a slice.
  uintptr_t arena = 0;
  // How many held bytes the device can spare. It is asked only for a buffer above the cap.
  int64_t room = std::numeric_limits<int64_t>::max();
};

// For a view of the bytes in `range`. Any thread may call it, with the device current.
Footprint measure(AddressRange range, const Backing& backing);

class Ledger {
 public:
  void add(const Footprint& footprint);
  void remove(const Footprint& footprint);

  int64_t bytes() const { return bytes_; }

  // One buffer is never too much. Two arenas are, since each may be held whole.
  bool over_cap() const {
    return buffers_.size() > 1 && (bytes_ > hold_cap() || arenas_.size() > 1);
  }

 private:
  struct Entry {
    int64_t size = 0, holds = 0;
  };
  std::unordered_map<uintptr_t, Entry> buffers_;
  std::unordered_map<uintptr_t, int64_t> arenas_;  // with the number of holds in each
  int64_t bytes_ = 0;
};

}  // namespace tc::cuda
