// A private mapping of a file is a copy that the kernel makes page by page, as they are written.
#pragma once

#include <cstdint>
#include <memory>

namespace tc {

// Whether the bytes lie in one mapped file, and are enough to be worth looking for it.
bool is_mapped_file(const void* data, int64_t size);

struct Unmap {
  size_t length;
  void operator()(void* start) const;
};

struct PrivateMapping {
  std::unique_ptr<void, Unmap> pages;
  char* data = nullptr;
};

// A writable copy of such bytes. Its `data` is null if there can be none. It needs no GIL.
PrivateMapping map_privately(const void* data, int64_t size);

}  // namespace tc
