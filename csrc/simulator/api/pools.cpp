// Calls of the stream-ordered allocator.
#include "simulator/driver/pools.h"

#include <span>

#include "simulator/driver/entry_points.h"

using namespace sim;

namespace {

uint64_t& counter(Pool& pool, int attribute) {
  switch (attribute) {
    case cudaMemPoolAttrReleaseThreshold:
      return pool.release_threshold;
    case cudaMemPoolAttrReservedMemCurrent:
      return pool.reserved;
    case cudaMemPoolAttrReservedMemHigh:
      return pool.most_reserved;
    case cudaMemPoolAttrUsedMemCurrent:
      return pool.used;
    case cudaMemPoolAttrUsedMemHigh:
      return pool.most_used;
    default:
      throw Refusal{cudaErrorInvalidValue};
  }
}

bool is_policy(int attribute) {
  return attribute < cudaMemPoolAttrReleaseThreshold;
}

void get_attribute(Pool& pool, int attribute, void* out) {
  if (!is_policy(attribute)) return put(static_cast<uint64_t*>(out), counter(pool, attribute));
  put(static_cast<int*>(out), pool.reuse_policies.try_emplace(attribute, 1).first->second);
}

void set_attribute(Pool& pool, int attribute, const void* value) {
  if (is_policy(attribute)) {
    pool.reuse_policies[attribute] = *static_cast<const int*>(value);
  } else if (attribute == cudaMemPoolAttrReleaseThreshold) {
    pool.release_threshold = *static_cast<const uint64_t*>(value);
  } else if (attribute == cudaMemPoolAttrReservedMemHigh) {
    pool.most_reserved = pool.reserved;
  } else {
    require(attribute == cudaMemPoolAttrUsedMemHigh);
    pool.most_used = pool.used;
  }
}

void set_access(const Pool& pool, const cudaMemAccessDesc* grants, size_t count) {
  for (const cudaMemAccessDesc& grant : std::span(grants, count)) {
    require_device(grant.location.id);
    shares_mapped_memory(grant.location.id, pool.device) = grant.flags != 0;
  }
}

}  // namespace

// clang-format off
BOTH(cuMemAllocAsync, cudaMallocAsync, Permission, (void** out, size_t size, cudaStream_t stream),
    put(out, allocate_in_order(size, nullptr, stream)))
BOTH(cuMemAllocFromPoolAsync, cudaMallocFromPoolAsync, Permission,
    (void** out, size_t size, void* pool, cudaStream_t stream),
    put(out, allocate_in_order(size, &pool_of(pool), stream)))
BOTH(cuMemFreeAsync, cudaFreeAsync, Permission, (void* address, cudaStream_t stream),
    free_in_order(address, stream))

BOTH(cuDeviceGetDefaultMemPool, cudaDeviceGetDefaultMemPool, Start, (Pool** out, int device),
    put(out, &default_pool(device)))
BOTH(cuDeviceGetMemPool, cudaDeviceGetMemPool, Start, (Pool** out, int device), put(out, current_pool(device)))
BOTH(cuDeviceSetMemPool, cudaDeviceSetMemPool, Start, (int device, void* pool),
    require(pool_of(pool).device == device); current_pool(device) = &pool_of(pool))
BOTH(cuMemPoolCreate, cudaMemPoolCreate, Start, (Pool** out, const cudaMemPoolProps* properties),
    if (properties->location.type != cudaMemLocationTypeDevice) throw Refusal{not_simulated("a pool of host memory")};
    put(out, create_pool(properties->location.id)))
BOTH(cuMemPoolDestroy, cudaMemPoolDestroy, Start, (void* handle),
    Pool& pool = pool_of(handle);
    require(&pool != &default_pool(pool.device));
    if (current_pool(pool.device) == &pool) current_pool(pool.device) = nullptr;
    pool.trim(pool.release_threshold = 0))
BOTH(cuMemPoolTrimTo, cudaMemPoolTrimTo, Start, (void* pool, size_t keep), pool_of(pool).trim(keep))
BOTH(cuMemPoolGetAttribute, cudaMemPoolGetAttribute, Start, (void* pool, int attribute, void* out),
    get_attribute(pool_of(pool), attribute, out))
BOTH(cuMemPoolSetAttribute, cudaMemPoolSetAttribute, Start, (void* pool, int attribute, void* value),
    set_attribute(pool_of(pool), attribute, value))
BOTH(cuMemPoolSetAccess, cudaMemPoolSetAccess, Start, (void* pool, const cudaMemAccessDesc* grants, size_t count),
    set_access(pool_of(pool), grants, count))

// What graphs allocate is counted in the pools.
BOTH(cuDeviceGetGraphMemAttribute, cudaDeviceGetGraphMemAttribute, Start, (int, int, uint64_t* out), put(out, 0))
BOTH(cuDeviceSetGraphMemAttribute, cudaDeviceSetGraphMemAttribute, Start, (int, int, void*), )
// clang-format on
