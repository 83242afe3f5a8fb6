// Strided copies in a build without nvcc, by ATen's operators.
#include "cpu/compat/modes.h"
#include "cpu/core/dtype.h"
#include "cuda/gather/strided.h"

#include <ATen/ops/from_blob.h>
#include <ATen/ops/view_as_real.h>

namespace tc::cuda {
namespace {

// A dtype of `size` bytes whose bits every operator moves unchanged.
ScalarType bits_of_size(int64_t size) {
  return size == 16 ? ScalarType::ComplexDouble : find_dtype_by_kind('i', size)->scalar;
}

// The strides are in bytes, and multiples of the dtype's size.
at::Tensor tensor_over(const void* data, IntArrayRef shape, Dims strides, ScalarType dtype,
                       c10::Device device) {
  for (int64_t& stride : strides) stride /= item_size(dtype);
  // Without the last argument torch asks the driver, which reports pinned memory as the host's.
  return at::from_blob(
      const_cast<void*>(data), shape, strides, [](void*) {}, at::TensorOptions(device).dtype(dtype),
      device);
}

// The source's elements in their order, aligned and in native byte order, as bits_of_size(). Copies
// only if a tensor cannot describe the source: negative strides, swapped or misaligned bytes.
at::Tensor read_bits(const CopyJob& job, c10::Device device) {
  const int64_t size = item_size(job.from);
  const char* lowest = job.src;
  Dims shape = job.shape, strides = job.src_strides, reversed;
  uintptr_t low_bits = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    low_bits |= strides[axis];
    if (strides[axis] >= 0) continue;
    lowest += strides[axis] * (shape[axis] - 1);
    strides[axis] = -strides[axis];
    reversed.push_back(axis);
  }
  low_bits |= reinterpret_cast<uintptr_t>(lowest);
  if (!job.swapped && low_bits % size == 0) {
    const at::Tensor elements = tensor_over(lowest, shape, strides, bits_of_size(size), device);
    return reversed.empty() ? elements : elements.flip(reversed);
  }
  // Each part of a complex number is swapped on its own, so the bytes get two axes.
  const int64_t unit = job.swapped ? swap_unit(job.from) : size;
  shape.append({size / unit, unit});
  strides.append({unit, 1});
  if (job.swapped) reversed.push_back(shape.size() - 1);
  const at::Tensor bytes = tensor_over(lowest, shape, strides, ScalarType::Byte, device);
  const at::Tensor packed = reversed.empty() ? bytes.clone(c10::MemoryFormat::Contiguous)
                                             : bytes.flip(reversed).contiguous();
  return packed.view({-1}).view(bits_of_size(size)).view(job.shape);
}

}  // namespace

// ATen's CUDA kernels take 25 axes, and an element's bytes may add two.
const size_t kMostGatherAxes = 23;

void gather_strided(const CopyJob& job, c10::Device device) {
  const BelowModes below;
  at::Tensor values = read_bits(job, device);
  if (job.from == ScalarType::Bool) {
    values = values.to(ScalarType::Bool);  // any byte but 0 becomes 1
  } else if (!job.moves_bits()) {
    values = values.view(job.from);
    // ATen would warn that it discards the imaginary part.
    if (values.is_complex() && !c10::isComplexType(job.to) && job.to != ScalarType::Bool) {
      values = at::view_as_real(values).select(-1, 0);
    }
  }
  const ScalarType to = job.moves_bits() ? values.scalar_type() : job.to;
  tensor_over(job.dst, job.shape, job.dst_strides, to, device).copy_(values);
}

}  // namespace tc::cuda
