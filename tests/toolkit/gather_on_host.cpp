// Runs the strided copy of a build without nvcc on host memory, since the simulator computes no
// results for torch's kernels.
#include "cpu/core/dtype.h"
#include "cuda/gather_strided.h"

#include <cstdio>

extern "C" bool gather_on_host(const char* src, int from, bool swapped, char* dst, int to, int ndim,
                               const int64_t* shape, const int64_t* src_strides,
                               const int64_t* dst_strides) {
  tc::CopyJob job{src,
                  static_cast<c10::ScalarType>(from),
                  swapped,
                  dst,
                  static_cast<c10::ScalarType>(to),
                  {shape, shape + ndim},
                  {src_strides, src_strides + ndim},
                  {dst_strides, dst_strides + ndim}};
  try {
    job.merge_axes();
    tc::cuda::gather_strided(job, c10::kCPU);
    return true;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return false;
  }
}

// The number of the dtype that torch calls `name`, or -1.
extern "C" int dtype_number(const char* name) {
  const tc::DType* row = tc::find_dtype(std::string_view(name));
  return row ? static_cast<int>(row->scalar) : -1;
}
