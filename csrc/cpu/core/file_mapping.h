// A private mapping of a file is a copy that the kernel makes page by page, as they are written.
// It is a last resort: truncating the file, as saving to it does, takes even the written pages
// away.
#pragma once

#include <cstdint>
#include <memory>

namespace tc {

// Whether the bytes lie in one mapped file, and memory cannot spare a real copy of them.
bool needs_private_mapping(const void* data, int64_t size);

struct Unmap {
  size_t length;
  void operator()(void* start) const;
};

struct PrivateMapping {
  std::unique_ptr<void, Unmap> pages;
  char* data = nullptr;
};

// A writable copy of bytes of a mapped file. Its `data` is null if there can be none. It needs no
// GIL.
PrivateMapping map_privately(const void* data, int64_t size);

}  // namespace tc
