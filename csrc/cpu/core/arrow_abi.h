// The structures of Arrow's C data and stream interfaces.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace tc {

constexpr int64_t kArrowFlagNullable = 2;

struct ArrowSchema {
  const char* format;
  const char* name;
  const char* metadata;
  int64_t flags;
  int64_t n_children;
  ArrowSchema** children;
  ArrowSchema* dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  int64_t length;
  int64_t null_count;
  int64_t offset;
  int64_t n_buffers;
  int64_t n_children;
  const void** buffers;
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, ArrowSchema*);
  int (*get_next)(ArrowArrayStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};

// A schema's metadata is a count, then keys and values, each behind its length.
inline std::string_view metadata_value(const char* metadata, std::string_view key) {
  if (!metadata) return {};
  const auto number = [&] {
    int32_t value;
    std::memcpy(&value, (metadata += sizeof value) - sizeof value, sizeof value);
    return std::max(value, 0);
  };
  const auto string = [&] {
    const size_t size = number();
    return std::string_view((metadata += size) - size, size);
  };
  for (int32_t pairs = number(); pairs > 0; --pairs) {
    const std::string_view name = string(), value = string();
    if (name == key) return value;
  }
  return {};
}

}  // namespace tc
