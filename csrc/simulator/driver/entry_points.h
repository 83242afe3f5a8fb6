// How the calls of the driver and the runtime are defined. A call's body throws Refusal, or returns
// nothing, or returns whether the work that it asks about is done.
#pragma once

#include <type_traits>

#include "simulator/driver/machine.h"

namespace sim {

enum class Needs {
  Nothing,
  Start,       // a started driver
  Permission,  // also that the thread is not running a host function
  Context,     // also a context: the driver refuses a thread that has none
  AnyContext,  // the runtime gives such a thread that of device 0
};

void prepare_call(const char* name, Needs needs);
// For the exception that is being handled.
Status status_of_exception();
// Each copy of the runtime in the process has a last error of its own. `caller` tells which one.
Status& last_error(const void* caller);
void add_static_runtime(const void* begin, const void* end);
// The beginning of the one that has this code, or null.
const void* static_runtime_at(const void* code);

// Whether the current call came through its variant for per-thread default streams.
bool null_stream_is_per_thread();
void end_call();
// The address of the call of that name, or of its variant if the name ends in _ptsz or _ptds. Null
// if it is not simulated.
void* find_entry_point(const char* name);
// What cuGetProcAddress gives. A call that is not simulated says so when it is made.
void* driver_entry_point(const char* name, int version, bool per_thread);
// Overwrites 12 bytes of code.
void write_jump(char* code, const void* target);

Status not_simulated(const char* name);

template <class Body>
Status run_call(const char* name, Needs needs, const void* runtime_caller, Body body) {
  const Entry entry;
  Status status = cudaSuccess;
  try {
    prepare_call(name, needs);
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
    } else if (!body()) {
      status = cudaErrorNotReady;
    }
  } catch (...) {
    status = status_of_exception();
  }
  end_call();
  if (status != cudaSuccess && runtime_caller) last_error(runtime_caller) = status;
  return status;
}

// Sets a result of a call, if the caller wants it.
template <class Out, class Value>
void put(Out* out, Value value) {
  if (out) *out = (Out)value;
}

inline void* pointer(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);
}

}  // namespace sim

// The label keeps the symbol's name from the macros of cuda.h, which differ between releases.
#define SIM_SYMBOL(result, function, label, parameters)                            \
  extern "C" [[gnu::visibility("default")]] result function parameters asm(label); \
  extern "C" result function parameters

#define SIM_CALL(function, label, needs, caller, parameters, ...)                 \
  SIM_SYMBOL(int, function, label, parameters) {                                  \
    return sim::run_call(label, sim::Needs::needs, caller, [&] { __VA_ARGS__; }); \
  }

#define EXPORTED(result, name, parameters) SIM_SYMBOL(result, sim_call_##name, #name, parameters)
#define DRIVER(name, needs, parameters, ...) \
  SIM_CALL(sim_call_##name, #name, needs, nullptr, parameters, __VA_ARGS__)
#define RUNTIME(name, needs, parameters, ...) \
  SIM_CALL(sim_call_##name, #name, needs, __builtin_return_address(0), parameters, __VA_ARGS__)

// A call that the driver and the runtime both have, with the same parameters. One that needs a
// context gets it from the runtime.
#define BOTH(driver_name, runtime_name, needs, parameters, ...)                             \
  SIM_CALL(sim_call_##driver_name, #driver_name, needs, nullptr, parameters, __VA_ARGS__)   \
  SIM_CALL(sim_call_##runtime_name, #runtime_name, AnyContext, __builtin_return_address(0), \
           parameters, __VA_ARGS__)

#define NOT_SIMULATED(name)                     \
  SIM_SYMBOL(int, sim_call_##name, #name, ()) { \
    return sim::not_simulated(#name);           \
  }
