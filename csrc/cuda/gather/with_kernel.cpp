// Strided copies in a build with nvcc: one pass of the gather kernel.
#include "cuda/gather/gather_kernel.h"
#include "cuda/gather/strided.h"
#include "cuda/runtime.h"

namespace tc::cuda {
namespace {

// Whether the address and the strides of the first `axes` axes are multiples of `size`.
bool all_aligned(const void* address, const int64_t* strides, int axes, int64_t size) {
  auto bits = reinterpret_cast<uintptr_t>(address);
  for (int axis = 0; axis < axes; ++axis) bits |= strides[axis];
  return bits % size == 0;
}

// Moves up to 16 bytes at a time where the last axis is packed, forwards or backwards.
void widen(GatherArgs& args) {
  const int last = args.ndim - 1, size = args.size;
  const bool reversed = args.src_strides[last] == -size;
  if (args.dst_strides[last] != size || (!reversed && args.src_strides[last] != size)) return;
  for (int width = 16; width > size; width /= 2) {
    const char* src = reversed ? args.src + size - width : args.src;
    if (args.shape[last] % (width / size) != 0 ||
        !all_aligned(src, args.src_strides, last, width) ||
        !all_aligned(args.dst, args.dst_strides, last, width)) {
      continue;
    }
    args.src = src;
    args.size = width;
    args.count /= width / size;
    args.shape[last] /= width / size;
    args.src_strides[last] = reversed ? -width : width;
    args.dst_strides[last] = width;
    if (reversed) args.flip |= width - size;
    return;
  }
}

// A wheel has kernels only for the GPUs that its builder chose. Clears the error if that is it.
bool lacks_this_gpu(cudaError_t status) {
  return (status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion) &&
         !succeeded(status);
}

void launch(const CopyJob& job, const char* src, char* dst, size_t first_axis, Stream stream) {
  const int ndim = static_cast<int>(job.shape.size() - first_axis);
  if (ndim > kGatherDims) {
    for (int64_t i = 0; i < job.shape[first_axis]; ++i) {
      launch(job, src + i * job.src_strides[first_axis], dst + i * job.dst_strides[first_axis],
             first_axis + 1, stream);
    }
    return;
  }
  GatherArgs args{};
  args.src = src;
  args.dst = dst;
  args.ndim = ndim;
  std::copy_n(&job.shape[first_axis], ndim, args.shape);
  std::copy_n(&job.src_strides[first_axis], ndim, args.src_strides);
  std::copy_n(&job.dst_strides[first_axis], ndim, args.dst_strides);
  args.count = count_elements(IntArrayRef(args.shape, ndim));
  args.size = static_cast<int>(item_size(job.from));
  args.aligned = all_aligned(src, args.src_strides, ndim, args.size);
  args.flip = job.swapped ? static_cast<unsigned>(swap_unit(job.from) - 1) : 0;
  args.casts = !job.moves_bits();
  args.from = job.from;
  args.to = job.to;
  if (!args.casts) widen(args);
  const cudaError_t status = launch_gather(args, raw(stream));
  TORCH_CHECK(!lacks_this_gpu(status),
              "this build of tensorconv_ext has no kernel for the GPU; run ",
              "`python -m tensorconv_ext build`, with the GPU in TORCH_CUDA_ARCH_LIST");
  C10_CUDA_CHECK(status);
}

}  // namespace

void gather_strided(const CopyJob& job, c10::Device device) {
  launch(job, job.src, job.dst, 0, current_stream(device.index()));
}

}  // namespace tc::cuda
