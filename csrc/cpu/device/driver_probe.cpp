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
constexpr int kAttributeDevice = 9;
constexpr int kAttributeIsFromCudaMalloc = 10;  // IS_LEGACY_CUDA_IPC_CAPABLE
constexpr int kAttributeRangeStart = 11;
constexpr int kAttributeRangeSize = 12;
constexpr unsigned kMemoryTypeHost = 1, kMemoryTypeDevice = 2;

PointerGetAttributes find_query() {
  static std::atomic<PointerGetAttributes> query{nullptr};
  if (query) return query;
  if (void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD)) {
    query = reinterpret_cast<PointerGetAttributes>(dlsym(driver, "cuPointerGetAttributes"));
  }
  return query;
}

}  // namespace

PointerFacts describe_pointer(const void* pointer) {
  const PointerGetAttributes query = pointer ? find_query() : nullptr;
  PointerFacts facts;
  unsigned type = 0, managed = 0;
  int attributes[] = {kAttributeMemoryType, kAttributeIsManaged, kAttributeDevice,
                      kAttributeRangeStart, kAttributeRangeSize};
  void* values[] = {&type, &managed, &facts.device, &facts.allocation.begin,
                    &facts.allocation.size};
  // A driver that is loaded but not initialized returns an error, and stays uninitialized.
  if (!query || query(5, attributes, values, reinterpret_cast<uintptr_t>(pointer)) != 0) return {};
  if (type != kMemoryTypeHost && type != kMemoryTypeDevice && !managed) return {};
  facts.kind = managed                   ? MemoryKind::Managed
               : type == kMemoryTypeHost ? MemoryKind::Pinned
                                         : MemoryKind::Device;
  return facts;
}

bool may_be_one_array(const void* element, const PointerFacts& facts, AddressRange bytes) {
  if (facts.allocation.contains(bytes)) return true;
  int attribute = kAttributeIsFromCudaMalloc;
  unsigned from_malloc = 0;
  void* value = &from_malloc;
  find_query()(1, &attribute, &value, reinterpret_cast<uintptr_t>(element));
  if (from_malloc || facts.kind == MemoryKind::Managed) return false;
  // An array in virtual memory or registered host memory may span several adjacent allocations.
  const auto is_alike = [&](uintptr_t byte) {
    return describe_pointer(reinterpret_cast<const void*>(byte)).kind == facts.kind;
  };
  return is_alike(bytes.begin) && is_alike(bytes.begin + bytes.size - 1);
}

}  // namespace tc
