#include "simulator/driver/pools.h"

#include <algorithm>
#include <unordered_map>

#include "simulator/driver/capture.h"
#include "simulator/driver/scheduler.h"

namespace sim {
namespace {

constexpr size_t kGranule = 512;

struct Use {
  Pool* pool;
  uint64_t number;  // of the allocation that last took the block
  bool live;
  bool in_graph;  // a replay may use the block at any time, so it never goes to anyone else
};

auto& pools = lasting<std::deque<Pool>>();
auto& uses = lasting<std::unordered_map<const char*, Use>>();

Block* take_freed(Pool& pool, size_t size, const Stream& stream) {
  const auto [first, last] = pool.freed.equal_range(size);
  const auto found = std::find_if(first, last, [&](const auto& entry) {
    const Pool::Freed& freed = entry.second;
    if (freed.capture != (stream.capture ? stream.capture->id : 0)) return false;
    return freed.mark.stream.get() == &stream || (!freed.capture && has_passed(freed.mark));
  });
  if (found == last) return nullptr;
  Block* block = find_block(found->second.address);
  pool.freed.erase(found);
  return block;
}

// Where the device is full, the blocks that wait for their streams are all that can be won back.
Block& take_new(Pool& pool, size_t size, const Stream& stream) {
  if (size > free_memory(pool.device)) pool.trim(0);
  if (size > free_memory(pool.device) && !stream.capture) {
    std::vector<Mark> marks;
    for (const auto& [bytes, freed] : pool.freed) marks.push_back(freed.mark);
    for (const Mark& mark : marks) run_until(mark);
    pool.trim(0);
  }
  Block& block = allocate(size, cudaMemoryTypeDevice, pool.device, Origin::Pooled);
  pool.most_reserved = std::max(pool.most_reserved, pool.reserved += size);
  return block;
}

Use& end_use(const Block& block) {
  Use& use = uses.at(block.address);
  require(use.live);
  use.live = false;
  use.pool->used -= block.size;
  return use;
}

}  // namespace

void Pool::trim(size_t keep) {
  for (auto entry = freed.begin(); entry != freed.end() && reserved > keep;) {
    const auto& [size, block] = *entry;
    if (block.capture || !has_passed(block.mark)) {
      ++entry;
      continue;
    }
    reserved -= size;
    uses.erase(block.address);
    remove_block(block.address);
    entry = freed.erase(entry);
  }
}

Pool* create_pool(int device) {
  require_device(device);
  return &pools.emplace_back(Pool{device});
}

Pool& pool_of(const void* handle) {
  const auto found =
      std::ranges::find(pools, handle, [](Pool& pool) -> const void* { return &pool; });
  require(found != pools.end());
  return *found;
}

Pool& default_pool(int device) {
  static Pool* defaults[kDevices];
  require_device(device);
  if (!defaults[device]) defaults[device] = create_pool(device);
  return *defaults[device];
}

Pool*& current_pool(int device) {
  static Pool* chosen[kDevices];
  Pool& fallback = default_pool(device);
  if (!chosen[device]) chosen[device] = &fallback;
  return chosen[device];
}

void* allocate_in_order(size_t size, Pool* pool, cudaStream_t handle) {
  static uint64_t count = 0;
  const std::shared_ptr<Stream> stream = stream_of(handle).shared_from_this();
  if (size == 0) return nullptr;
  require(size <= kDeviceMemory, cudaErrorMemoryAllocation);
  size = (size + kGranule - 1) / kGranule * kGranule;
  if (!pool) pool = current_pool(stream->device);
  Block* block = take_freed(*pool, size, *stream);
  if (!block) block = &take_new(*pool, size, *stream);
  block->accessible = true;
  uses[block->address] = {pool, ++count, true, stream->capture != nullptr};
  pool->most_used = std::max(pool->most_used, pool->used += size);
  return block->address;
}

void free_in_order(void* address, cudaStream_t handle) {
  if (!address) return;
  Stream& stream = stream_of(handle);
  Block* block = find_block(address);
  require(block && block->address == address && block->type == cudaMemoryTypeDevice);
  if (block->origin == Origin::Allocated) {
    require(!stream.capture);
    return enqueue(handle, "free", at_once(Work::Kind::Instant, {}, [=, device = block->device] {
                     DeviceMemory::of(device).release(reinterpret_cast<uint64_t>(address));
                   }));
  }
  require(block->origin == Origin::Pooled);
  require(!stream.capture || uses.at(block->address).in_graph);
  const Use use = end_use(*block);
  if (use.in_graph && !stream.capture) return;
  if (!stream.capture) {
    enqueue(handle, "free", at_once(Work::Kind::Instant, {}, [at = block->address, use] {
              const auto now = uses.find(at);
              if (now != uses.end() && now->second.number == use.number) {
                find_block(at)->accessible = false;
              }
            }));
  }
  use.pool->freed.insert(
      {block->size, {block->address, stream.end(), stream.capture ? stream.capture->id : 0}});
}

void return_to_pool(const Block& block) {
  const Use& use = end_use(block);
  if (!use.in_graph) use.pool->freed.insert({block.size, {block.address, {}, 0}});
}

void trim_pools(int device) {
  for (Pool& pool : pools) {
    if (pool.device == device) pool.trim(pool.release_threshold);
  }
}

}  // namespace sim
