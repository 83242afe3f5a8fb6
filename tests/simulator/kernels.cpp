// Launches through the runtime. The gather kernel's body runs on the host, for every thread of its
// grid, after its accesses have been checked against the allocations. A kernel of torch runs its
// stand-in, and without one it only takes time.
#include <cstring>
#include <unordered_map>

#include "cuda/gather_body.h"
#include "model.h"

using namespace sim;
using tc::cuda::GatherArgs;

namespace {

auto& kernel_names = *new std::unordered_map<const void*, const char*>;

struct Configuration {
  dim3 grid, block;
  size_t shared;
  cudaStream_t stream;
};
thread_local Configuration pushed;

char* resolve_strided(const char* base, const GatherArgs& args, const int64_t* strides,
                      int64_t size, bool aligned) {
  int64_t begin = 0, end = size;
  auto bits = reinterpret_cast<uintptr_t>(base);
  for (int axis = 0; axis < args.ndim; ++axis) {
    (strides[axis] < 0 ? begin : end) += (args.shape[axis] - 1) * strides[axis];
    bits |= strides[axis];
  }
  if (aligned && bits % size != 0) fault("the gather kernel made a misaligned access");
  return resolve(base, begin, end);
}

void run_gather(GatherArgs args, int64_t threads) {
  const int64_t dst_size = args.casts ? static_cast<int64_t>(c10::elementSize(args.to)) : args.size;
  args.src = resolve_strided(args.src, args, args.src_strides, args.size, args.aligned);
  args.dst = resolve_strided(args.dst, args, args.dst_strides, dst_size, true);
  const auto body = args.casts ? tc::cuda::gather_thread<true> : tc::cuda::gather_thread<false>;
  for (int64_t thread = 0; args.src && args.dst && thread < threads; ++thread) {
    body(args, thread, threads);
  }
}

}  // namespace

extern "C" {

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t,
                             cudaStream_t stream) {
  const Entry entry;
  use_context();
  if (stream_of(stream).device != current_device()) return cudaErrorInvalidResourceHandle;
  const char* name = kernel_names.try_emplace(kernel, "").first->second;
  if (!std::strstr(name, "2tc4cuda13gather_kernel")) {
    const std::optional<cudaError_t> status = launch_stand_in(name, stream, arguments);
    return status ? *status : enqueue(stream, "kernel", [] {});
  }
  const GatherArgs args = *static_cast<GatherArgs*>(arguments[0]);
  const Block* source = find_block(args.src);
  if (source && source->type == cudaMemoryTypeDevice && source->device != current_device()) {
    fault("the gather kernel read another device's memory");
  }
  return enqueue(stream, "gather", [=] { run_gather(args, int64_t{grid.x} * block.x); });
}

// What nvcc's generated code calls.
void** __cudaRegisterFatBinary(void*) {
  static void* handle;
  return &handle;
}
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterVar() {}
void __cudaRegisterFunction(void**, const char* kernel, char* name) {
  const Entry entry;
  kernel_names[kernel] = name;
}
cudaError_t __cudaGetKernel(const void** out, const void* kernel) {
  *out = kernel;
  return cudaSuccess;
}
cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  pushed = {grid, block, shared, stream};
  return 0;
}
cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void* stream) {
  *grid = pushed.grid;
  *block = pushed.block;
  *shared = pushed.shared;
  *static_cast<cudaStream_t*>(stream) = pushed.stream;
  return cudaSuccess;
}

}  // extern "C"
