// cuBLAS's functions of vectors.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <memory>

#include "simulator/libraries/cublas.h"

namespace sim::cublas {
namespace {

// Gives one number: in stream order on the device, or to the host, which then waits for it.
Status reduce(const Handle* handle, const char* name, void* result, cudaDataType type,
              std::function<Number()> compute) {
  if (!handle) return kNotInitialized;
  if (handle->device_pointers) {
    return launch(handle, name, [=] { vector(result, type, 1, 1)->write({1, 1, {compute()}}); });
  }
  const auto value = std::make_shared<Number>();
  if (const Status status = launch(handle, name, [=] { *value = compute(); })) return status;
  if (cudaStreamSynchronize(handle->stream) != cudaSuccess) return kExecutionFailed;
  store(result, type, *value);
  return kSuccess;
}

Status dot(const Handle* handle, const char* name, Operand x, Operand y, bool conjugate,
           void* result, cudaDataType type) {
  if (!x || !y) return kInvalidValue;
  x->conjugate = conjugate;
  return reduce(handle, name, result, type,
                [=] { return multiply(x->transposed().read(), y->read()).at(0, 0); });
}

// What BLAS takes for the size of a complex number.
double size(Number number) {
  return std::abs(number.real()) + std::abs(number.imag());
}

using Numbers = std::vector<Number>;

double length(const Numbers& numbers) {
  long double squares = 0;  // has the range for the square of any double
  for (const Number number : numbers) squares += std::norm(std::complex<long double>(number));
  return std::sqrt(squares);
}

double total_size(const Numbers& numbers) {
  double total = 0;
  for (const Number number : numbers) total += size(number);
  return total;
}

// Positions count from one.
double largest(const Numbers& numbers) {
  return numbers.empty() ? 0 : std::ranges::max_element(numbers, {}, size) - numbers.begin() + 1;
}

double smallest(const Numbers& numbers) {
  return numbers.empty() ? 0 : std::ranges::min_element(numbers, {}, size) - numbers.begin() + 1;
}

// y = alpha * x + beta * y
Status update(const Handle* handle, const char* name, Factor alpha, Operand x, double beta,
              Operand y) {
  if (!x || !y) return kInvalidValue;
  return launch(handle, name,
                [=] { combine(*y, alpha.read(), [&] { return x->read(); }, beta, *y); });
}

}  // namespace

#define DEFINE_AXPY(X, type)                                                              \
  LIBRARY_API cublas##X##axpy_v2(Handle* handle, int n, const void* alpha, const void* x, \
                                 int incx, void* y, int incy) {                           \
    return update(handle, __func__, {handle, alpha, type}, vector(x, type, n, incx), 1,   \
                  vector(y, type, n, incy));                                              \
  }
FOR_BLAS_TYPES(DEFINE_AXPY)

#define DEFINE_SCAL(X, type, factor_type)                                                       \
  LIBRARY_API cublas##X##scal_v2(Handle* handle, int n, const void* alpha, void* x, int incx) { \
    const Operand values = vector(x, type, n, incx);                                            \
    return update(handle, __func__, {handle, alpha, factor_type}, values, 0, values);           \
  }
DEFINE_SCAL(S, CUDA_R_32F, CUDA_R_32F)
DEFINE_SCAL(D, CUDA_R_64F, CUDA_R_64F)
DEFINE_SCAL(C, CUDA_C_32F, CUDA_C_32F)
DEFINE_SCAL(Z, CUDA_C_64F, CUDA_C_64F)
DEFINE_SCAL(Cs, CUDA_C_32F, CUDA_R_32F)
DEFINE_SCAL(Zd, CUDA_C_64F, CUDA_R_64F)

#define DEFINE_DOT(name, type, conjugate)                                                       \
  LIBRARY_API name(Handle* handle, int n, const void* x, int incx, const void* y, int incy,     \
                   void* result) {                                                              \
    return dot(handle, __func__, vector(x, type, n, incx), vector(y, type, n, incy), conjugate, \
               result, type);                                                                   \
  }
DEFINE_DOT(cublasSdot_v2, CUDA_R_32F, false)
DEFINE_DOT(cublasDdot_v2, CUDA_R_64F, false)
DEFINE_DOT(cublasCdotu_v2, CUDA_C_32F, false)
DEFINE_DOT(cublasCdotc_v2, CUDA_C_32F, true)
DEFINE_DOT(cublasZdotu_v2, CUDA_C_64F, false)
DEFINE_DOT(cublasZdotc_v2, CUDA_C_64F, true)

LIBRARY_API cublasDotEx(Handle* handle, int n, const void* x, cudaDataType x_type, int incx,
                        const void* y, cudaDataType y_type, int incy, void* result,
                        cudaDataType type, cudaDataType /*of the sum*/) {
  if (!size_of(x_type) || !size_of(y_type) || !size_of(type)) return kNotSupported;
  return dot(handle, __func__, vector(x, x_type, n, incx), vector(y, y_type, n, incy), false,
             result, type);
}

#define DEFINE_REDUCTION(name, type, result_type, function)                        \
  LIBRARY_API name(Handle* handle, int n, const void* x, int incx, void* result) { \
    const Matrix values = *vector(x, type, incx > 0 ? std::max(n, 0) : 0, incx);   \
    return reduce(handle, __func__, result, result_type,                           \
                  [=] { return function(values.read().values); });                 \
  }
#define DEFINE_REDUCTIONS(X, x, type, real_type)                    \
  DEFINE_REDUCTION(cublas##X##nrm2_v2, type, real_type, length)     \
  DEFINE_REDUCTION(cublas##X##asum_v2, type, real_type, total_size) \
  DEFINE_REDUCTION(cublasI##x##amax_v2, type, CUDA_R_32I, largest)  \
  DEFINE_REDUCTION(cublasI##x##amin_v2, type, CUDA_R_32I, smallest)
DEFINE_REDUCTIONS(S, s, CUDA_R_32F, CUDA_R_32F)
DEFINE_REDUCTIONS(D, d, CUDA_R_64F, CUDA_R_64F)
DEFINE_REDUCTIONS(Sc, c, CUDA_C_32F, CUDA_R_32F)
DEFINE_REDUCTIONS(Dz, z, CUDA_C_64F, CUDA_R_64F)

}  // namespace sim::cublas
