#include "simulator/driver/machine.h"

#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <set>
#include <sstream>
#include <thread>
#include <utility>

#include "simulator/driver/journal.h"
#include "simulator/driver/python.h"
#include "simulator/driver/scheduler.h"

namespace sim {
namespace {

constinit std::mutex machine;
constinit std::atomic<int> threads_waiting{0};
thread_local int entries = 0;

bool is_started = false, forked = false;
bool context_active[kDevices], peers[kDevices][kDevices], mapped_peers[kDevices][kDevices];
char context_handles[kDevices];

void lock() {
  if (machine.try_lock()) return;
  ++threads_waiting;
  machine.lock();
  --threads_waiting;
}

void after_fork_in_child() {
  forked = is_started;
  threads_waiting = 0;
  take_faults();  // they are the parent's
  machine.unlock();
}

[[maybe_unused]] const int watching_forks =
    pthread_atfork(lock, [] { machine.unlock(); }, after_fork_in_child);

// As in CUDA, the list ends at the first entry that names no device.
int count_listed_devices() {
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (!list) return kDevices;
  std::istringstream words(list);
  std::set<int> listed;
  char comma;
  for (int device; words >> device && device >= 0 && device < kDevices; words >> comma) {
    listed.insert(device);
  }
  return static_cast<int>(listed.size());
}

}  // namespace

Entry::Entry() {
  if (entries++ == 0) lock();
}

Entry::~Entry() {
  if (--entries == 0) machine.unlock();
}

void unlocked(const std::function<void()>& action) {
  const int depth = std::exchange(entries, 0);
  machine.unlock();
  action();
  entries = depth;
  lock();
}

void unlock_if_wanted() {
  if (threads_waiting == 0) return;
  unlocked([] { std::this_thread::sleep_for(std::chrono::microseconds(20)); });
}

void start() {
  if (forked) {
    note("call_after_fork", 0);
    throw Refusal{cudaErrorInitializationError};
  }
  if (!is_started) {
    python::at_exit([] {
      const Entry entry;
      if (!forked) finish_at_exit();
    });
  }
  is_started = true;
  require(visible_devices() > 0, cudaErrorNoDevice);
}

bool started() {
  return is_started;
}

int visible_devices() {
  if (!is_started) return count_listed_devices();
  static const int count = count_listed_devices();
  return count;
}

void require_device(int device) {
  require(device >= 0 && device < visible_devices(), cudaErrorInvalidDevice);
}

std::vector<int>& contexts() {
  thread_local auto& stack = lasting<std::vector<int>>();
  return stack;
}

int current_device() {
  return contexts().empty() ? 0 : contexts().back();
}

bool has_context(int device) {
  return context_active[device];
}

void activate(int device) {
  if (!context_active[device]) note("create_context", device);
  context_active[device] = true;
}

void use_context() {
  if (contexts().empty()) contexts().push_back(0);
  activate(current_device());
}

CUcontext context_of(int device) {
  return reinterpret_cast<CUcontext>(&context_handles[device]);
}

int device_of(CUcontext context) {
  if (!context && !contexts().empty()) return current_device();
  for (int device = 0; device < kDevices; ++device) {
    if (context == context_of(device)) return device;
  }
  throw Refusal{cudaErrorDeviceUninitialized};
}

bool& peer_access(int device, int peer) {
  return peers[device][peer];
}

bool& shares_mapped_memory(int device, int peer) {
  return mapped_peers[device][peer];
}

}  // namespace sim
