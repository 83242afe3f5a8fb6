// Stream-ordered allocation. A freed block goes at once to the next allocation on the same stream,
// and to others when that stream has reached the free.
#pragma once

#include <map>

#include "simulator/driver/memory.h"
#include "simulator/driver/streams.h"

namespace sim {

struct Pool {
  struct Freed {
    char* address;
    Mark mark;
    unsigned long long capture;  // the one whose graph it belongs to, or 0
  };

  int device;
  std::multimap<size_t, Freed> freed = {};
  uint64_t used = 0, most_used = 0, reserved = 0, most_reserved = 0, release_threshold = 0;
  std::map<int, int> reuse_policies = {};  // only reported back

  // Gives back the freed blocks that no stream still uses, until at most `keep` bytes are reserved.
  void trim(size_t keep);
};

Pool* create_pool(int device);
Pool& pool_of(const void* handle);
Pool& default_pool(int device);
Pool*& current_pool(int device);

// From the current pool of the stream's device, if `pool` is null.
void* allocate_in_order(size_t size, Pool* pool, cudaStream_t stream);
void free_in_order(void* address, cudaStream_t stream);
// For a block that no work uses any more.
void return_to_pool(const Block& block);
// What a wait for the whole device does to its pools.
void trim_pools(int device);

}  // namespace sim
