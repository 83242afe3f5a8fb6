// Launches through the driver, which are those of CuPy and Numba. Their kernels are really
// compiled, but the code is never read: a launch is journalled by name, and runs a test's stand-in.
#include <map>

#include "model.h"

using namespace sim;

namespace {

struct StandIn {
  std::vector<size_t> sizes;  // of the parameters, which a launch does not give
  void (*run)(const char* arguments);
};
auto& stand_ins = *new std::map<std::string, StandIn>;

// Numba keeps its modules by their handles, which have to differ.
char* new_module() {
  static uintptr_t last = 1 << 20;
  return reinterpret_cast<char*>(last += 8);
}

int launch(CUfunction function, CUstream stream, void** arguments) {
  const std::string& name = *reinterpret_cast<std::string*>(function);
  if (stream_of(stream).device != current_device()) return CUDA_ERROR_INVALID_HANDLE;
  if (const auto status = launch_stand_in(name, stream, arguments)) return *status;
  fault("the kernel " + name + " has no stand-in, so its results are missing");
  return enqueue(stream, ("kernel:" + name).c_str(), [] {});
}

int attribute_of(CUfunction_attribute attribute) {
  return attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0;
}

}  // namespace

std::optional<cudaError_t> sim::launch_stand_in(const std::string& name, cudaStream_t stream,
                                                void** arguments) {
  for (const auto& [part, stand_in] : stand_ins) {
    if (name.find(part) == name.npos) continue;
    std::string packed;
    for (const size_t size : stand_in.sizes) packed.append(static_cast<char*>(*arguments++), size);
    return enqueue(stream, ("kernel:" + name).c_str(),
                   [packed, run = stand_in.run] { run_callback([&] { run(packed.data()); }); });
  }
  return std::nullopt;
}

#define API DRIVER_API

// clang-format off
API(cuModuleLoadData, (CUmodule* out, const void*), return put(out, new_module()))
API(cuModuleUnload, (CUmodule), return CUDA_SUCCESS)
API(cuModuleGetFunction, (CUfunction* out, CUmodule, const char* name),
    return put(out, new std::string(name)))
API(cuFuncGetAttribute, (int* out, CUfunction_attribute attribute, CUfunction),
    return put(out, attribute_of(attribute)))
API(cuLaunchKernel, (CUfunction function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                     unsigned, CUstream stream, void** arguments, void**),
    return launch(function, stream, arguments))

API(cuLibraryLoadData, (CUlibrary* out, const void*, CUjit_option*, void**, unsigned,
                        CUlibraryOption*, void**, unsigned), return put(out, new_module()))
API(cuLibraryUnload, (CUlibrary), return CUDA_SUCCESS)
API(cuLibraryGetKernel, (CUkernel* out, CUlibrary, const char* name),
    return put(out, new std::string(name)))
API(cuKernelGetAttribute, (int* out, CUfunction_attribute attribute, CUkernel, CUdevice),
    return put(out, attribute_of(attribute)))
API(cuLaunchKernelEx, (const CUlaunchConfig* config, CUfunction function, void** arguments, void**),
    return launch(function, config->hStream, arguments))
// clang-format on

// For every kernel whose name contains `part`. A null `run` removes the stand-in.
extern "C" void sim_stand_in(const char* part, const size_t* sizes, size_t count,
                             void (*run)(const char*)) {
  const Entry entry;
  stand_ins.erase(part);
  if (run) stand_ins[part] = {{sizes, sizes + count}, run};
}
