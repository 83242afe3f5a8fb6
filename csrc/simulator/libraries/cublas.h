// What the parts of the stand-in for cuBLAS share.
#pragma once

#include <optional>

#include "simulator/libraries/library.h"
#include "simulator/libraries/matrix.h"

namespace sim::cublas {

using namespace libraries;

// The values of cublasStatus_t and cublasOperation_t.
enum Status {
  kSuccess = 0,
  kNotInitialized = 1,
  kInvalidValue = 7,
  kExecutionFailed = 13,
  kNotSupported = 15
};
enum Operation { kAsItIs, kTransposed, kAdjoint };

struct Handle {
  // A function of the real library that is given this handle reads zeros here, and reports that the
  // handle is not initialized.
  char foreign_state[1 << 16] = {};
  cudaStream_t stream = nullptr;
  int device_pointers = 0;  // the pointer mode
  int math_mode = 0;
};

// An alpha or a beta. It is read at the call from the host, or in stream order from the device.
class Factor {
 public:
  Factor(Number value) : value_(value) {}
  Factor(const Handle* handle, const void* address, cudaDataType type);
  Number read() const;

 private:
  Number value_;
  std::optional<Matrix> on_device_;
};

// A matrix that has `rows` and `columns` once the operation is applied. Empty if cuBLAS would
// refuse the arguments.
using Operand = std::optional<Matrix>;
Operand matrix(const void* address, cudaDataType type, int rows, int columns, int leading,
               int operation = kAsItIs);
// One column. With a negative step it starts at its far end.
Operand vector(const void* address, cudaDataType type, int count, int step);

// Sets `out` to alpha * first + beta * second. As in BLAS, a term with the factor 0 is not read.
void combine(const Matrix& out, Number alpha, const std::function<Dense()>& first, Number beta,
             const Matrix& second);

Status launch(const Handle* handle, const char* name, std::function<void()> compute);

}  // namespace sim::cublas

// Expands DEFINE(letter, type) for the four types in the functions' names.
#define FOR_BLAS_TYPES(DEFINE) \
  DEFINE(S, CUDA_R_32F) DEFINE(D, CUDA_R_64F) DEFINE(C, CUDA_C_32F) DEFINE(Z, CUDA_C_64F)
