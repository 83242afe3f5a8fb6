#include "simulator/driver/entry_points.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <cstring>
#include <map>
#include <set>
#include <string>

#include "simulator/driver/host_functions.h"
#include "simulator/driver/journal.h"
#include "simulator/driver/memory.h"

extern "C" {
[[gnu::tls_model("initial-exec"), gnu::used]] thread_local bool sim_per_thread_call = false;
// Sets that flag, and goes on to the address in r11 with every argument as it was.
void sim_enter_per_thread();
}

asm(R"(
  .text
  .hidden sim_enter_per_thread
  .globl sim_enter_per_thread
sim_enter_per_thread:
  movq sim_per_thread_call@gottpoff(%rip), %rax
  movb $1, %fs:(%rax)
  jmp *%r11
)");

namespace sim {
namespace {

struct Version {
  const char* name;
  int since;
};
// The calls that have two signatures in use. From `since` on, the name means the one with _v2.
constexpr Version kSecondVersions[] = {
    {"cuCtxGetDevice", 13000},   {"cuCtxSynchronize", 13000}, {"cuStreamGetCtx", 12050},
    {"cuGetProcAddress", 12000}, {"cuMemAdvise", 12020},      {"cuMemPrefetchAsync", 12020},
};

struct Range {
  const void *begin, *end;
};

std::vector<Range>& static_runtimes() {
  static auto& ranges = lasting<std::vector<Range>>();
  return ranges;
}

void* own_symbol(const std::string& name) {
  static void* const self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  return dlsym(self, name.c_str());
}

// A function that loads one register, and jumps on. `load` is the opcode of that move.
void* make_thunk(const char (&load)[3], const void* value, const void* target) {
  constexpr size_t kThunk = 32, kChunk = 1 << 16;
  static auto& made = lasting<std::map<std::pair<const void*, const void*>, char*>>();
  static char *next = nullptr, *end = nullptr;
  char*& thunk = made[{value, target}];
  if (thunk) return thunk;
  if (next == end) {
    next = reserve_pages(kChunk, PROT_READ | PROT_WRITE | PROT_EXEC);
    end = next + kChunk;
  }
  thunk = next;
  next += kThunk;
  std::memcpy(thunk, load, 2);
  std::memcpy(thunk + 2, &value, 8);
  write_jump(thunk + 10, target);
  return thunk;
}

void* per_thread_variant(void* function) {
  constexpr char kMoveToR11[] = "\x49\xbb";
  return make_thunk(kMoveToR11, function, reinterpret_cast<void*>(sim_enter_per_thread));
}

void* refusing_by_name(const char* name) {
  constexpr char kMoveToFirstArgument[] = "\x48\xbf";
  static auto& names = lasting<std::set<std::string>>();
  return make_thunk(kMoveToFirstArgument, names.insert(name).first->c_str(),
                    reinterpret_cast<void*>(not_simulated));
}

}  // namespace

void prepare_call(const char* name, Needs needs) {
  if (needs == Needs::Nothing) return;
  start();
  if (needs == Needs::Start) return;
  check_not_in_host_function(name);
  if (needs == Needs::AnyContext) use_context();
  if (needs == Needs::Context) require(!contexts().empty(), cudaErrorDeviceUninitialized);
}

Status status_of_exception() {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return refusal.status;
  } catch (const ptx::Error& error) {
    tell(error.what());
    return cudaErrorInvalidPtx;
  } catch (const std::bad_alloc&) {
    return cudaErrorMemoryAllocation;
  } catch (const std::exception& error) {
    fault(std::string("the simulator failed: ") + error.what());
    return cudaErrorUnknown;
  }
}

Status& last_error(const void* caller) {
  thread_local auto& errors = lasting<std::map<const void*, Status>>();
  return errors[static_runtime_at(caller)];
}

const void* static_runtime_at(const void* code) {
  for (const auto& [begin, end] : static_runtimes()) {
    if (begin <= code && code < end) return begin;
  }
  return nullptr;
}

void add_static_runtime(const void* begin, const void* end) {
  static_runtimes().push_back({begin, end});
}

bool null_stream_is_per_thread() {
  return sim_per_thread_call;
}

void end_call() {
  sim_per_thread_call = false;
}

void* find_entry_point(const char* name) {
  const std::string_view full = name;
  if (!full.ends_with("_ptsz") && !full.ends_with("_ptds")) return own_symbol(name);
  void* plain = own_symbol(std::string(full.substr(0, full.size() - 5)));
  return plain ? per_thread_variant(plain) : nullptr;
}

void* driver_entry_point(const char* name, int version, bool per_thread) {
  const std::string plain = name, second = plain + "_v2";
  void* found = own_symbol(plain);
  for (const Version& known : kSecondVersions) {
    if (plain == known.name && version >= known.since) found = nullptr;
  }
  if (!found) found = own_symbol(second);
  if (!found) return refusing_by_name(name);
  return per_thread ? per_thread_variant(found) : found;
}

void write_jump(char* code, const void* target) {
  std::memcpy(code, "\x48\xb8", 2);  // movabs rax
  std::memcpy(code + 2, &target, 8);
  std::memcpy(code + 10, "\xff\xe0", 2);  // jmp rax
}

Status not_simulated(const char* name) {
  tell(std::string(name) + " is not simulated");
  end_call();
  return cudaErrorNotSupported;
}

}  // namespace sim
