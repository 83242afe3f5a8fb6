// The journal, the contexts and the memory.
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <map>

#include "model.h"

namespace sim {
namespace {

auto& machine = *new std::recursive_mutex;
auto& journal = *new std::string;
auto& blocks = *new std::map<const char*, Block>;
bool journal_on = false, forked = false;
const int watching_forks = pthread_atfork(nullptr, nullptr, [] { forked = started; });

char* map_pages(size_t size, int protection) {
  void* pages = mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return pages == MAP_FAILED ? nullptr : static_cast<char*>(pages);
}

std::recursive_mutex& lock_in_parent() {
  if (forked) {
    std::fputs("simulator: CUDA call in a forked child\n", stderr);
    _exit(70);
  }
  return machine;
}

}  // namespace

bool started = false, context_active[kDevices] = {};

Entry::Entry() : unique_lock(lock_in_parent()) {}

void note(const char* what, int device, const void* stream, const void* other) {
  if (!journal_on) return;
  journal += std::string(what) + " " + std::to_string(device) + " " +
             std::to_string(reinterpret_cast<uintptr_t>(stream)) + " " +
             std::to_string(reinterpret_cast<uintptr_t>(other)) + "\n";
}

void fault(const std::string& what) {
  std::fprintf(stderr, "simulator: %s\n", what.c_str());
  journal += "fault 0 0 0\n";
}

std::vector<int>& contexts() {
  thread_local auto* stack = new std::vector<int>;
  return *stack;
}

int current_device() {
  return contexts().empty() ? 0 : contexts().back();
}

void* allocate(size_t size, cudaMemoryType type) {
  size = size ? size : 1;
  char* backing = map_pages(size, PROT_READ | PROT_WRITE);
  char* address = type == cudaMemoryTypeDevice && backing ? map_pages(size, PROT_NONE) : backing;
  if (address) blocks[address] = {address, backing, size, current_device(), type};
  context_active[current_device()] = true;
  return address;
}

void register_host(void* address, size_t size) {
  char* bytes = static_cast<char*>(address);
  blocks[bytes] = {bytes, nullptr, size, current_device(), cudaMemoryTypeHost};
}

cudaError_t release(void* address) {
  if (!address) return cudaSuccess;
  const auto found = blocks.find(static_cast<char*>(address));
  if (found == blocks.end()) return cudaErrorInvalidValue;
  const Block block = found->second;
  if (const cudaError_t status = finish_device(block.device)) return status;
  blocks.erase(block.address);
  if (block.backing) munmap(block.backing, block.size);
  if (block.type == cudaMemoryTypeDevice) munmap(block.address, block.size);
  return cudaSuccess;
}

const Block* find_block(const void* address) {
  auto after = blocks.upper_bound(static_cast<const char*>(address));
  if (after == blocks.begin()) return nullptr;
  const Block& block = std::prev(after)->second;
  return address < block.address + block.size ? &block : nullptr;
}

char* resolve(const void* address, int64_t begin, int64_t end) {
  const Block* block = find_block(static_cast<const char*>(address) + begin);
  const int64_t offset = block ? static_cast<const char*>(address) - block->address : 0;
  if (block && offset + end <= static_cast<int64_t>(block->size)) {
    return (block->backing ? block->backing : block->address) + offset;
  }
  fault("an access lies outside of every allocation");
  return nullptr;
}

}  // namespace sim

// Hands over the lines since the last call. They are valid until the next one.
extern "C" const char* sim_take_journal() {
  static auto& taken = *new std::string;
  const sim::Entry entry;
  sim::journal_on = true;
  taken = std::move(sim::journal);
  sim::journal.clear();
  return taken.c_str();
}
