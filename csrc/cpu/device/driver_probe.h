// Asks the CUDA driver about a pointer without linking to it, loading it or starting it.
#pragma once

#include <cstdint>

namespace tc {

struct AddressRange {
  uintptr_t begin = 0;
  int64_t size = 0;

  bool contains(AddressRange part) const {
    return part.begin >= begin && part.begin - begin + part.size <= static_cast<uint64_t>(size);
  }
};

// Pageable also stands for any address in a process that has not started the driver.
enum class MemoryKind : uint8_t { Pageable, Pinned, Managed, Device };

struct PointerFacts {
  MemoryKind kind = MemoryKind::Pageable;
  int device = 0;
  AddressRange allocation;  // what the driver handed out in one piece around the pointer
};

PointerFacts describe_pointer(const void* pointer);

// True for device and managed memory.
inline bool is_device_memory(const void* pointer) {
  return describe_pointer(pointer).kind >= MemoryKind::Managed;
}

// True for pinned and managed memory, which the host and a stream can use at the same time.
inline bool host_and_device_reach(const void* pointer) {
  const MemoryKind kind = describe_pointer(pointer).kind;
  return kind == MemoryKind::Pinned || kind == MemoryKind::Managed;
}

// False if `bytes` cannot all belong to one array, because they leave the allocation around
// `element`. `facts` describe `element`.
bool may_be_one_array(const void* element, const PointerFacts& facts, AddressRange bytes);

}  // namespace tc
