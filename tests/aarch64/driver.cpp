// Runs the copy engine on jobs from standard input, so that it needs no Python and no libtorch.
//
// A job is these int64 values: weaves, vectors, from, swapped, to (rows of the dtype table), the
// number of axes, the source's size and the offset of its first element. Its shape, its strides and
// the source's bytes follow. The answer is the C-contiguous result.
#include "cpu/copy/copier.h"
#include "cpu/copy/vector.h"
#include "cpu/copy/weave.h"

#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

#define TC_SCALAR(Cpp, Scalar, ...) c10::ScalarType::Scalar,
constexpr c10::ScalarType kDtypes[] = {TC_FOR_EACH_DTYPE(TC_SCALAR)};

template <class Values>
bool receive(Values& values) {
  return std::fread(values.data(), sizeof(values[0]), values.size(), stdin) == values.size();
}

void copy(tc::CopyJob job) {
  job.merge_axes();
  const tc::Copier copier(job);
  copier(job.src, job.dst);
}

// For a matrix whose columns are packed.
void weave_columns(const tc::CopyJob& job) {
  std::vector<tc::Run> runs;
  for (int64_t i = 0; i < job.shape[1]; ++i)
    runs.push_back({job.src + i * job.src_strides[1], job.from});
  tc::weave({runs.data(), job.shape[1], job.shape[0], job.dst, job.to, job.dst_strides[0],
             job.dst_strides[1], 0});
}

}  // namespace

// What torch's headers leave to libc10. A job has too few axes for a SmallVector to grow.
template <>
void c10::SmallVectorBase<uint32_t>::grow_pod(const void*, size_t, size_t) {
  std::abort();
}

void c10::detail::torchCheckFail(const char*, const char*, uint32_t, const char*) {
  std::abort();
}

void c10::detail::torchCheckFail(const char*, const char*, uint32_t, const std::string&) {
  std::abort();
}

int main() {
  for (std::array<int64_t, 8> header; receive(header);) {
    const auto [weaves, vectors, from, swapped, to, ndim, size, offset] = header;
    tc::use_vectors = vectors;
    tc::CopyJob job;
    job.from = kDtypes[from];
    job.to = kDtypes[to];
    job.swapped = swapped;
    job.shape.resize(ndim);
    job.src_strides.resize(ndim);
    std::vector<char> source(size);
    if (!receive(job.shape) || !receive(job.src_strides) || !receive(source)) return 1;
    job.dst_strides = tc::c_strides(job.shape, tc::item_size(job.to));
    std::vector<char> result(tc::count_elements(job.shape) * tc::item_size(job.to));
    job.src = source.data() + offset;
    job.dst = result.data();
    weaves ? weave_columns(job) : copy(job);
    std::fwrite(result.data(), 1, result.size(), stdout);
    std::fflush(stdout);
  }
}
