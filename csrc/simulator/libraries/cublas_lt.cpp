// cuBLASLt, as far as torch needs it to rehearse a product. It computes nothing, so it refuses
// every other caller.
#include "simulator/driver/host_work.h"
#include "simulator/libraries/cublas.h"

namespace sim::cublas {
namespace {

int accept_in_rehearsal(const char* name) {
  const Rehearsal* rehearsal = Rehearsal::current();
  return rehearsal && !rehearsal->real_copies ? kSuccess : refuse("cuBLASLt", name, kNotSupported);
}

// The layout of cublasLtMatmulHeuristicResult_t.
struct Heuristic {
  uint64_t algorithm[8];
  size_t workspace_size;
  int status;
  float waves;
  int reserved[4];
};

}  // namespace

#define DEFINE_DESCRIPTOR(kind)                    \
  LIBRARY_API cublasLt##kind##Create(void** out) { \
    static char descriptor;                        \
    *out = &descriptor;                            \
    return accept_in_rehearsal(__func__);          \
  }                                                \
  LIBRARY_API cublasLt##kind##SetAttribute() {     \
    return accept_in_rehearsal(__func__);          \
  }                                                \
  LIBRARY_API cublasLt##kind##Destroy() {          \
    return kSuccess;                               \
  }
DEFINE_DESCRIPTOR(MatmulDesc)
DEFINE_DESCRIPTOR(MatmulPreference)
DEFINE_DESCRIPTOR(MatrixLayout)

LIBRARY_API cublasLtMatmulAlgoGetHeuristic(void* /*handle*/, void* /*product*/, void* /*a*/,
                                           void* /*b*/, void* /*c*/, void* /*d*/,
                                           void* /*preference*/, int wanted, Heuristic* found,
                                           int* count) {
  if (wanted < 1) return kInvalidValue;
  *found = {};
  *count = 1;
  return accept_in_rehearsal(__func__);
}

LIBRARY_API cublasLtMatmul() {
  if (const int status = accept_in_rehearsal(__func__)) return status;
  ++Rehearsal::current()->dropped;
  return kSuccess;
}

}  // namespace sim::cublas
