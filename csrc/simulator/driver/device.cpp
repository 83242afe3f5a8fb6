#include "simulator/driver/device.h"

#include <cstring>
#include <map>

namespace sim {
namespace {

#define HAS(name) CU_DEVICE_ATTRIBUTE_##name

// Any other attribute is 0.
const std::map<int, int>& attributes() {
  static const auto& table = *new std::map<int, int>{
      {HAS(COMPUTE_CAPABILITY_MAJOR), ptx::kMajor},
      {HAS(COMPUTE_CAPABILITY_MINOR), ptx::kMinor},
      {HAS(MULTIPROCESSOR_COUNT), ptx::kMultiprocessors},
      {HAS(WARP_SIZE), ptx::kWarpSize},
      {HAS(MAX_THREADS_PER_BLOCK), kThreadsPerBlock},
      {HAS(MAX_THREADS_PER_MULTIPROCESSOR), kThreadsPerMultiprocessor},
      {HAS(MAX_BLOCKS_PER_MULTIPROCESSOR), kBlocksPerMultiprocessor},
      {HAS(MAX_BLOCK_DIM_X), kMaxBlock.x},
      {HAS(MAX_BLOCK_DIM_Y), kMaxBlock.y},
      {HAS(MAX_BLOCK_DIM_Z), kMaxBlock.z},
      {HAS(MAX_GRID_DIM_X), kMaxGrid.x},
      {HAS(MAX_GRID_DIM_Y), kMaxGrid.y},
      {HAS(MAX_GRID_DIM_Z), kMaxGrid.z},
      {HAS(MAX_SHARED_MEMORY_PER_BLOCK), kSharedPerBlock},
      {HAS(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN), kSharedPerBlockOptIn},
      {HAS(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR), kSharedPerMultiprocessor},
      {HAS(RESERVED_SHARED_MEMORY_PER_BLOCK), kSharedReserved},
      {HAS(MAX_REGISTERS_PER_BLOCK), 1 << 16},
      {HAS(MAX_REGISTERS_PER_MULTIPROCESSOR), 1 << 16},
      {HAS(TOTAL_CONSTANT_MEMORY), 1 << 16},
      {HAS(MAX_PITCH), INT32_MAX},
      {HAS(TEXTURE_ALIGNMENT), 512},
      {HAS(CLOCK_RATE), 1'000'000},
      {HAS(MEMORY_CLOCK_RATE), 1'000'000},
      {HAS(GLOBAL_MEMORY_BUS_WIDTH), 256},
      {HAS(L2_CACHE_SIZE), 4 << 20},
      {HAS(SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO), 2},
      {HAS(ASYNC_ENGINE_COUNT), 2},
      {HAS(CAN_MAP_HOST_MEMORY), 1},
      {HAS(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM), 1},
      {HAS(CONCURRENT_KERNELS), 1},
      {HAS(CONCURRENT_MANAGED_ACCESS), 1},
      {HAS(COOPERATIVE_LAUNCH), 1},
      {HAS(HOST_REGISTER_SUPPORTED), 1},
      {HAS(MANAGED_MEMORY), 1},
      {HAS(MEMORY_POOLS_SUPPORTED), 1},
      {HAS(STREAM_PRIORITIES_SUPPORTED), 1},
      {HAS(UNIFIED_ADDRESSING), 1},
      {HAS(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED), 1},
  };
  return table;
}

// Writes the fields of a struct one after another, each at its own alignment.
class Fields {
 public:
  Fields(void* start, int device) : start_(static_cast<char*>(start)), device_(device) {}

  template <class T>
  void add(const T& value) {
    while (size_ % alignof(T) != 0) start_[size_++] = 0;
    std::memcpy(start_ + size_, &value, sizeof(T));
    size_ += sizeof(T);
  }
  void ints(std::initializer_list<int> names) {
    for (const int name : names) add<int>(device_attribute(name, device_));
  }
  void sizes(std::initializer_list<int> names) {
    for (const int name : names) add<size_t>(device_attribute(name, device_));
  }
  void zeros(int count) {
    while (count-- > 0) add<int>(0);
  }

 private:
  char* const start_;
  const int device_;
  size_t size_ = 0;
};

// CUDA 13 dropped eight fields. What follows the last one written here is zero.
void describe(void* properties, int device, bool cuda12) {
  constexpr size_t kSize12 = 1032, kSize13 = 1008;
  static_assert(sizeof(cudaDeviceProp) == (CUDA_VERSION < 13000 ? kSize12 : kSize13));
  require(properties != nullptr);
  require_device(device);
  std::memset(properties, 0, cuda12 ? kSize12 : kSize13);
  Fields out(properties, device);
  const auto dropped = [&](int name) { cuda12 ? out.ints({name}) : void(); };

  char name[256] = {};
  std::strcpy(name, kDeviceName);
  out.add(name);
  out.add(uuid_of(device));
  out.zeros(3);  // the LUID
  out.add(kDeviceMemory);
  out.sizes({HAS(MAX_SHARED_MEMORY_PER_BLOCK)});
  out.ints({HAS(MAX_REGISTERS_PER_BLOCK), HAS(WARP_SIZE)});
  out.sizes({HAS(MAX_PITCH)});
  out.ints({HAS(MAX_THREADS_PER_BLOCK), HAS(MAX_BLOCK_DIM_X), HAS(MAX_BLOCK_DIM_Y),
            HAS(MAX_BLOCK_DIM_Z), HAS(MAX_GRID_DIM_X), HAS(MAX_GRID_DIM_Y), HAS(MAX_GRID_DIM_Z)});
  dropped(HAS(CLOCK_RATE));
  out.sizes({HAS(TOTAL_CONSTANT_MEMORY)});
  out.ints({HAS(COMPUTE_CAPABILITY_MAJOR), HAS(COMPUTE_CAPABILITY_MINOR)});
  out.sizes({HAS(TEXTURE_ALIGNMENT), HAS(TEXTURE_PITCH_ALIGNMENT)});
  dropped(HAS(GPU_OVERLAP));
  out.ints({HAS(MULTIPROCESSOR_COUNT)});
  dropped(HAS(KERNEL_EXEC_TIMEOUT));
  out.ints({HAS(INTEGRATED), HAS(CAN_MAP_HOST_MEMORY)});
  dropped(HAS(COMPUTE_MODE));
  out.zeros(cuda12 ? 40 : 39);  // the limits of textures and surfaces
  out.sizes({HAS(SURFACE_ALIGNMENT)});
  out.ints({HAS(CONCURRENT_KERNELS), HAS(ECC_ENABLED), HAS(PCI_BUS_ID), HAS(PCI_DEVICE_ID),
            HAS(PCI_DOMAIN_ID), HAS(TCC_DRIVER), HAS(ASYNC_ENGINE_COUNT), HAS(UNIFIED_ADDRESSING)});
  dropped(HAS(MEMORY_CLOCK_RATE));
  out.ints({HAS(GLOBAL_MEMORY_BUS_WIDTH), HAS(L2_CACHE_SIZE), HAS(MAX_PERSISTING_L2_CACHE_SIZE),
            HAS(MAX_THREADS_PER_MULTIPROCESSOR), HAS(STREAM_PRIORITIES_SUPPORTED),
            HAS(GLOBAL_L1_CACHE_SUPPORTED), HAS(LOCAL_L1_CACHE_SUPPORTED)});
  out.sizes({HAS(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)});
  out.ints({HAS(MAX_REGISTERS_PER_MULTIPROCESSOR), HAS(MANAGED_MEMORY), HAS(MULTI_GPU_BOARD),
            HAS(MULTI_GPU_BOARD_GROUP_ID), HAS(HOST_NATIVE_ATOMIC_SUPPORTED)});
  dropped(HAS(SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO));
  out.ints({HAS(PAGEABLE_MEMORY_ACCESS), HAS(CONCURRENT_MANAGED_ACCESS),
            HAS(COMPUTE_PREEMPTION_SUPPORTED), HAS(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM),
            HAS(COOPERATIVE_LAUNCH)});
  dropped(HAS(COOPERATIVE_MULTI_DEVICE_LAUNCH));
  out.sizes({HAS(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)});
  out.zeros(2);  // on pageable and managed memory
  out.ints({HAS(MAX_BLOCKS_PER_MULTIPROCESSOR), HAS(MAX_ACCESS_POLICY_WINDOW_SIZE)});
  out.sizes({HAS(RESERVED_SHARED_MEMORY_PER_BLOCK)});
  out.ints({HAS(HOST_REGISTER_SUPPORTED)});
  out.zeros(3);  // on sparse arrays, read-only registration and semaphores
  out.ints({HAS(MEMORY_POOLS_SUPPORTED)});
}

}  // namespace

int device_attribute(int attribute, int device) {
  require_device(device);
  require(attribute > 0);
  if (attribute == HAS(PCI_BUS_ID)) return device + 1;
  const auto found = attributes().find(attribute);
  return found == attributes().end() ? 0 : found->second;
}

CUuuid uuid_of(int device) {
  CUuuid uuid;
  std::memset(&uuid, device + 1, sizeof(uuid));
  return uuid;
}

void describe_for_cuda12(void* properties, int device) {
  describe(properties, device, true);
}

void describe_for_cuda13(void* properties, int device) {
  describe(properties, device, false);
}

}  // namespace sim
