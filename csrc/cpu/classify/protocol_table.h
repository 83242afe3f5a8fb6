// The protocols, in the order in which they are tried. Those that can say the most come first:
// stream, mask, read-only flag and byte order.
#pragma once

#include "cpu/core/python.h"

#include <cstdint>

// Its name in C++, the attribute that offers it, its name in explain(), and its reader in read/.
#define TC_FOR_EACH_PROTOCOL(ROW)                                                         \
  ROW(CudaArrayInterface, "__cuda_array_interface__", "__cuda_array_interface__",         \
      read_cuda_array_interface)                                                          \
  ROW(ArrayInterface, "__array_interface__", "__array_interface__", read_array_interface) \
  ROW(ArrowArray, "__arrow_c_array__", "arrow", read_arrow_array)                         \
  ROW(ArrowStream, "__arrow_c_stream__", "arrow", read_arrow_stream)                      \
  ROW(Buffer, "__buffer__", "buffer", read_buffer)                                        \
  ROW(Dlpack, "__dlpack__", "dlpack", read_dlpack)                                        \
  ROW(ArrayStruct, "__array_struct__", "__array_struct__", read_array_struct)             \
  ROW(ArrayMethod, "__array__", "__array__", read_array_method)

namespace tc {

#define TC_ROW(Id, ...) Id,
enum class Protocol : uint8_t { TC_FOR_EACH_PROTOCOL(TC_ROW) };
#undef TC_ROW

#define TC_ROW(Id, ...) Protocol::Id,
inline constexpr Protocol kProtocols[] = {TC_FOR_EACH_PROTOCOL(TC_ROW)};
#undef TC_ROW

#define TC_ROW(Id, attribute, name, reader) name,
inline constexpr const char* kProtocolNames[] = {TC_FOR_EACH_PROTOCOL(TC_ROW)};
#undef TC_ROW

// A borrowed reference to the interned name.
inline PyObject* attribute_of(Protocol protocol) {
#define TC_ROW(Id, attribute, ...) TC_NAME(attribute),
  static PyObject* const names[] = {TC_FOR_EACH_PROTOCOL(TC_ROW)};
#undef TC_ROW
  return names[static_cast<int>(protocol)];
}

constexpr const char* name_of(Protocol protocol) {
  return kProtocolNames[static_cast<int>(protocol)];
}

class ProtocolSet {
 public:
  constexpr bool has(Protocol protocol) const { return bits_ & bit(protocol); }
  constexpr bool has_only(Protocol protocol) const { return bits_ == bit(protocol); }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr void add(Protocol protocol) { bits_ |= bit(protocol); }
  constexpr void remove(Protocol protocol) { bits_ &= ~bit(protocol); }
  constexpr void keep_only(Protocol protocol) { bits_ &= bit(protocol); }

 private:
  static_assert(sizeof(kProtocols) / sizeof(Protocol) <= 32);
  static constexpr uint32_t bit(Protocol protocol) { return 1u << static_cast<int>(protocol); }

  uint32_t bits_ = 0;
};

}  // namespace tc
