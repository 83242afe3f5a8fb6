// Calls that launch kernels and describe them.
#include "simulator/driver/launches.h"

#include <span>

#include "simulator/driver/device.h"
#include "simulator/driver/entry_points.h"
#include "simulator/driver/streams.h"

using namespace sim;
using ptx::Dim3;

namespace {

// What <<<...>>> hands to the kernel's stub. Evaluating an argument may launch another kernel.
std::vector<LaunchCall>& pushed_calls() {
  thread_local auto& calls = lasting<std::vector<LaunchCall>>();
  return calls;
}

void through_runtime(const void* kernel, const LaunchCall& call) {
  launch(function_of(kernel), call, cudaErrorInvalidConfiguration);
}

void through_driver(const void* function, const LaunchCall& call) {
  launch(function_of(function), call, cudaErrorInvalidValue);
}

// The runtime's attributes have the driver's layout and numbers. The others are hints.
bool is_cooperative(const void* attributes, unsigned count) {
  bool cooperative = false;
  for (const auto& [id, padding, value] :
       std::span(static_cast<const CUlaunchAttribute*>(attributes), count)) {
    if (id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) cooperative = value.cooperative;
    if (id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
      const auto [x, y, z] = value.clusterDim;
      require(x * y * z <= 1, cudaErrorInvalidClusterSize);
    }
  }
  return cooperative;
}

Dim3 shape_of(dim3 shape) {
  return {shape.x, shape.y, shape.z};
}

// Later fields differ between releases.
void describe(cudaFuncAttributes* out, const Function& function) {
  const auto get = [&](CUfunction_attribute attribute) {
    return function_attribute(function, attribute, current_device());
  };
  out->sharedSizeBytes = get(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  out->constSizeBytes = get(CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES);
  out->localSizeBytes = get(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
  out->maxThreadsPerBlock = get(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  out->numRegs = get(CU_FUNC_ATTRIBUTE_NUM_REGS);
  out->ptxVersion = get(CU_FUNC_ATTRIBUTE_PTX_VERSION);
  out->binaryVersion = get(CU_FUNC_ATTRIBUTE_BINARY_VERSION);
  out->cacheModeCA = get(CU_FUNC_ATTRIBUTE_CACHE_MODE_CA);
  out->maxDynamicSharedSizeBytes = get(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  out->preferredShmemCarveout = get(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
}

void describe_parameter(const void* function, size_t index, size_t* offset, size_t* size) {
  const ptx::Kernel* kernel = function_of(function).kernel(current_device());
  require(kernel && index < kernel->parameters.size());
  put(offset, kernel->parameters[index].offset);
  put(size, kernel->parameters[index].size);
}

// The largest block among those that keep the most threads resident.
void best_block(int* grid, int* block, const Function& function, CUoccupancyB2DSize shared_for,
                size_t shared, int limit) {
  int most =
      function_attribute(function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, current_device());
  if (limit > 0) most = std::min(most, limit);
  *grid = *block = 0;
  for (int threads = most; threads > 0; threads = (threads - 1) / ptx::kWarpSize * ptx::kWarpSize) {
    // The caller's function may be Python's.
    if (shared_for) unlocked([&] { shared = shared_for(threads); });
    const int blocks = ptx::kMultiprocessors * blocks_per_multiprocessor(function, threads, shared);
    if (blocks * threads <= *grid * *block) continue;
    *grid = blocks;
    *block = threads;
  }
}

}  // namespace

// clang-format off
RUNTIME(cudaLaunchKernel, AnyContext,
    (void* kernel, Dim3 grid, Dim3 block, void** arguments, size_t shared, cudaStream_t stream),
    through_runtime(kernel, {grid, block, shared, stream, arguments}))
RUNTIME(__cudaLaunchKernel, AnyContext,
    (void* kernel, Dim3 grid, Dim3 block, void** arguments, size_t shared, cudaStream_t stream),
    through_runtime(kernel, {grid, block, shared, stream, arguments}))
RUNTIME(cudaLaunchCooperativeKernel, AnyContext,
    (void* kernel, Dim3 grid, Dim3 block, void** arguments, size_t shared, cudaStream_t stream),
    through_runtime(kernel, {grid, block, shared, stream, arguments, nullptr, true}))
RUNTIME(cudaLaunchKernelExC, AnyContext, (const cudaLaunchConfig_t* call, void* kernel, void** arguments),
    through_runtime(kernel, {shape_of(call->gridDim), shape_of(call->blockDim), call->dynamicSmemBytes, call->stream,
                             arguments, nullptr, is_cooperative(call->attrs, call->numAttrs)}))
RUNTIME(__cudaPushCallConfiguration, Nothing, (Dim3 grid, Dim3 block, size_t shared, cudaStream_t stream),
    pushed_calls().push_back({grid, block, shared, stream, nullptr}))
RUNTIME(__cudaPopCallConfiguration, Nothing, (Dim3* grid, Dim3* block, size_t* shared, cudaStream_t* stream),
    require(!pushed_calls().empty(), cudaErrorMissingConfiguration);
    const LaunchCall call = pushed_calls().back();
    pushed_calls().pop_back();
    *grid = call.grid, *block = call.block, *shared = call.shared_bytes, *stream = call.stream)

DRIVER(cuLaunchKernel, Permission,
    (void* function, unsigned x, unsigned y, unsigned z, unsigned i, unsigned j, unsigned k, unsigned shared,
     CUstream stream, void** arguments, void** extra),
    through_driver(function, {{x, y, z}, {i, j, k}, shared, stream, arguments, extra}))
DRIVER(cuLaunchCooperativeKernel, Permission,
    (void* function, unsigned x, unsigned y, unsigned z, unsigned i, unsigned j, unsigned k, unsigned shared,
     CUstream stream, void** arguments),
    through_driver(function, {{x, y, z}, {i, j, k}, shared, stream, arguments, nullptr, true}))
DRIVER(cuLaunchKernelEx, Permission, (const CUlaunchConfig* call, void* function, void** arguments, void** extra),
    through_driver(function, {{call->gridDimX, call->gridDimY, call->gridDimZ},
                              {call->blockDimX, call->blockDimY, call->blockDimZ}, call->sharedMemBytes, call->hStream,
                              arguments, extra, is_cooperative(call->attrs, call->numAttrs)}))

RUNTIME(cudaFuncGetAttributes, AnyContext, (cudaFuncAttributes* out, void* kernel), describe(out, function_of(kernel)))
DRIVER(cuFuncGetAttribute, Start, (int* out, CUfunction_attribute attribute, void* function),
    put(out, function_attribute(function_of(function), attribute, current_device())))
DRIVER(cuKernelGetAttribute, Start, (int* out, CUfunction_attribute attribute, void* kernel, int device),
    require_device(device); put(out, function_attribute(function_of(kernel), attribute, device)))
BOTH(cuFuncSetAttribute, cudaFuncSetAttribute, Start, (void* function, int attribute, int value),
    set_function_attribute(function_of(function), attribute, value, current_device()))
DRIVER(cuKernelSetAttribute, Start, (int attribute, int value, void* kernel, int device),
    set_function_attribute(function_of(kernel), attribute, value, device))
RUNTIME(cudaKernelSetAttributeForDevice, Start, (void* kernel, int attribute, int value, int device),
    set_function_attribute(function_of(kernel), attribute, value, device))
BOTH(cuFuncSetCacheConfig, cudaFuncSetCacheConfig, Start, (void* function, int), function_of(function))
DRIVER(cuKernelSetCacheConfig, Start, (void* kernel, int, int), function_of(kernel))
BOTH(cuFuncGetName, cudaFuncGetName, Start, (const char** name, void* function), put(name, function_of(function).name.c_str()))
DRIVER(cuKernelGetName, Start, (const char** name, void* kernel), put(name, function_of(kernel).name.c_str()))
BOTH(cuFuncGetParamInfo, cudaFuncGetParamInfo, Start, (void* function, size_t index, size_t* offset, size_t* size),
    describe_parameter(function, index, offset, size))
DRIVER(cuKernelGetParamInfo, Start, (void* kernel, size_t index, size_t* offset, size_t* size),
    describe_parameter(kernel, index, offset, size))

BOTH(cuOccupancyMaxActiveBlocksPerMultiprocessor, cudaOccupancyMaxActiveBlocksPerMultiprocessor, Start,
    (int* out, void* function, int threads, size_t shared),
    put(out, blocks_per_multiprocessor(function_of(function), threads, shared)))
BOTH(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, Start,
    (int* out, void* function, int threads, size_t shared, unsigned),
    put(out, blocks_per_multiprocessor(function_of(function), threads, shared)))
DRIVER(cuOccupancyMaxPotentialBlockSize, Start,
    (int* grid, int* block, void* function, CUoccupancyB2DSize shared_for, size_t shared, int limit),
    best_block(grid, block, function_of(function), shared_for, shared, limit))
DRIVER(cuOccupancyMaxPotentialBlockSizeWithFlags, Start,
    (int* grid, int* block, void* function, CUoccupancyB2DSize shared_for, size_t shared, int limit, unsigned),
    best_block(grid, block, function_of(function), shared_for, shared, limit))
// clang-format on
