// Every allocation that a device can reach. Device memory has two mappings: the address that
// callers get, which the host cannot touch, and the backing that holds its bytes.
#pragma once

#include <memory>
#include <string>

#include "simulator/driver/machine.h"
#include "simulator/ptx/ptx.h"

namespace sim {

enum class Origin {
  Allocated,   // owns its pages
  Registered,  // the caller's host memory
  Pooled,      // owns its pages, and belongs to a stream-ordered pool
  Mapped,      // lies in a reserved range, where it may touch other blocks
};

struct Block {
  char* address;
  char* backing;
  size_t size;
  int device;
  cudaMemoryType type;
  Origin origin;
  bool accessible = true;  // not after a stream-ordered free, or before cuMemSetAccess

  // Whether that device's kernels may touch it.
  bool is_open_to(int other) const;
};

char* reserve_pages(size_t size, int protection);
// Counts bytes as used on the device, or refuses them.
void claim(int device, size_t size);
void give_back(int device, size_t size);
size_t free_memory(int device);

Block& allocate(size_t size, cudaMemoryType type, int device, Origin origin = Origin::Allocated);
Block& add_block(const Block& block);
// At once, whatever work is queued.
void remove_block(const void* address);
Block* find_block(const void* address);
bool has_registered_memory();

// Where the bytes lie on the host. Null unless all of them are accessible.
char* resolve(const void* address, size_t size);
// Whether they are allocated, now or until a queued free.
bool is_allocated(const void* address, size_t size);

// Memory as the kernels of one device see it.
class DeviceMemory final : public ptx::Memory {
 public:
  static DeviceMemory& of(int device);

  ptx::Span find(uint64_t address) override;
  uint64_t allocate(uint64_t size, bool managed) override;
  void release(uint64_t address) override;

  // Why the last find() gave nothing, if there is more to say than that nothing is allocated.
  const char* refusal = nullptr;

 private:
  explicit DeviceMemory(int device) : device_(device) {}
  const int device_;
};

}  // namespace sim
