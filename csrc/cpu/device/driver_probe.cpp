#include "cpu/device/driver_probe.h"

#include <dlfcn.h>

#include <atomic>

namespace tc {
namespace {

// From the driver's stable ABI, so that a build without the toolkit can ask too.
using PointerGetAttributes = int (*)(unsigned count, int* attributes, void** values,
                                     uint64_t pointer);
constexpr int kAttributeMemoryType = 2;
constexpr int kAttributeIsManaged = 8;
constexpr int kAttributeRangeStart = 11;
constexpr int kAttributeRangeSize = 12;
constexpr unsigned kMemoryTypeDevice = 2;

PointerGetAttributes find_query() {
  static std::atomic<PointerGetAttributes> query{nullptr};
  if (query) return query;
  if (void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD)) {
    query = reinterpret_cast<PointerGetAttributes>(dlsym(driver, "cuPointerGetAttributes"));
  }
  return query;
}

}  // namespace

bool is_device_memory(const void* pointer) {
  const PointerGetAttributes query = pointer ? find_query() : nullptr;
  if (!query) return false;
  unsigned type = 0, managed = 0;
  int attributes[] = {kAttributeMemoryType, kAttributeIsManaged};
  void* values[] = {&type, &managed};
  // A driver that is loaded but not started answers with an error, and stays as it is.
  if (query(2, attributes, values, reinterpret_cast<uintptr_t>(pointer)) != 0) return false;
  return type == kMemoryTypeDevice || managed != 0;
}

AddressRange driver_allocation(const void* pointer) {
  const PointerGetAttributes query = find_query();
  AddressRange range;
  int attributes[] = {kAttributeRangeStart, kAttributeRangeSize};
  void* values[] = {&range.begin, &range.size};
  const bool known =
      query && query(2, attributes, values, reinterpret_cast<uintptr_t>(pointer)) == 0;
  return known ? range : AddressRange{};
}

}  // namespace tc
