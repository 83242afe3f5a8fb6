#pragma once

#include <cstdint>
#include <cstring>

namespace tc {

// An element of an array that may be misaligned.
template <class T>
[[gnu::always_inline]] inline T load_at(const void* base, int64_t index) {
  T value;
  std::memcpy(static_cast<void*>(&value),
              static_cast<const char*>(base) + index * int64_t{sizeof(T)}, sizeof(T));
  return value;
}

}  // namespace tc
