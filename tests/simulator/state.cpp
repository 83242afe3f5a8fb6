// The journal, the contexts and the memory.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <map>
#include <thread>

#include "model.h"

namespace sim {
namespace {

auto& machine = *new std::recursive_timed_mutex;
auto& journal = *new std::string;
auto& blocks = *new std::map<const char*, Block>;
size_t used_memory[kDevices];
bool journal_on = false, forked = false, unread_fault = false;
std::atomic<int> callbacks_running{0};
const int watching_forks = pthread_atfork(nullptr, nullptr, [] { forked = started; });

char* map_pages(size_t size, int protection) {
  void* pages = mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return pages == MAP_FAILED ? nullptr : static_cast<char*>(pages);
}

// A script that reads no journal learns of a fault from its exit status.
[[gnu::destructor]] void fail_on_unread_fault() {
  if (!unread_fault) return;
  std::fflush(nullptr);
  _exit(71);
}

// A callback holds the machine and needs the GIL, which a thread that waits for the machine may
// hold.
void let_callbacks_finish() {
  const auto python = [](const char* name) { return dlsym(RTLD_DEFAULT, name); };
  if (!callbacks_running || !reinterpret_cast<int (*)()>(python("PyGILState_Check"))()) return;
  void* thread = reinterpret_cast<void* (*)()>(python("PyEval_SaveThread"))();
  while (callbacks_running) std::this_thread::yield();
  reinterpret_cast<void (*)(void*)>(python("PyEval_RestoreThread"))(thread);
}

std::recursive_timed_mutex& lock_in_parent() {
  if (forked) {
    std::fputs("simulator: CUDA call in a forked child\n", stderr);
    _exit(70);
  }
  while (!machine.try_lock() && !machine.try_lock_for(std::chrono::milliseconds(1))) {
    let_callbacks_finish();
  }
  return machine;
}

}  // namespace

bool started = false, context_active[kDevices] = {};

Entry::Entry() : unique_lock(lock_in_parent(), std::adopt_lock) {}

void run_callback(const std::function<void()>& callback) {
  ++callbacks_running;
  callback();
  --callbacks_running;
}

void note(const char* what, int device, const void* stream, const void* other) {
  if (!journal_on) return;
  journal += std::string(what) + " " + std::to_string(device) + " " +
             std::to_string(reinterpret_cast<uintptr_t>(stream)) + " " +
             std::to_string(reinterpret_cast<uintptr_t>(other)) + "\n";
}

void fault(const std::string& what) {
  std::fprintf(stderr, "simulator: %s\n", what.c_str());
  journal += "fault 0 0 0\n";
  unread_fault = true;
}

std::vector<int>& contexts() {
  thread_local auto* stack = new std::vector<int>;
  return *stack;
}

int current_device() {
  return contexts().empty() ? 0 : contexts().back();
}

void activate(int device) {
  if (!context_active[device]) note("create_context", device);
  context_active[device] = true;
}

void use_context() {
  if (contexts().empty()) contexts().push_back(0);
  activate(current_device());
}

size_t free_memory(int device) {
  return kDeviceMemory - used_memory[device];
}

void* allocate(size_t size, cudaMemoryType type) {
  size = size ? size : 1;
  if (type == cudaMemoryTypeDevice && size > free_memory(current_device())) return nullptr;
  char* backing = map_pages(size, PROT_READ | PROT_WRITE);
  char* address = type == cudaMemoryTypeDevice && backing ? map_pages(size, PROT_NONE) : backing;
  if (address) blocks[address] = {address, backing, size, current_device(), type};
  if (address && type == cudaMemoryTypeDevice) used_memory[current_device()] += size;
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
  if (block.type == cudaMemoryTypeDevice) {
    munmap(block.address, block.size);
    used_memory[block.device] -= block.size;
  }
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
  sim::unread_fault = false;
  taken = std::move(sim::journal);
  sim::journal.clear();
  return taken.c_str();
}

extern "C" void sim_fault(const char* what) {
  const sim::Entry entry;
  sim::fault(what);
}

extern "C" char* sim_resolve(const void* address, int64_t begin, int64_t end) {
  const sim::Entry entry;
  return sim::resolve(address, begin, end);
}
