// cuBLAS's handles, and the arguments that its functions share.
#include "simulator/libraries/cublas.h"

#include <cuda_runtime_api.h>

#include <algorithm>

namespace sim::cublas {
namespace {

// A real factor must not bring its zero imaginary part to an infinite value.
Number scaled(Number factor, Number value) {
  return factor.imag() == 0 ? value * factor.real() : value * factor;
}

template <class Value>
Status set(Handle* handle, Value Handle::* field, Value value) {
  if (!handle) return kNotInitialized;
  handle->*field = value;
  return kSuccess;
}

template <class Value>
Status get(const Handle* handle, Value Handle::* field, Value* out) {
  if (!handle) return kNotInitialized;
  *out = handle->*field;
  return kSuccess;
}

}  // namespace

Factor::Factor(const Handle* handle, const void* address, cudaDataType type) {
  if (handle && handle->device_pointers) {
    on_device_ = vector(address, type, 1, 1);
  } else {
    value_ = load(address, type);
  }
}

Number Factor::read() const {
  return on_device_ ? on_device_->read().at(0, 0) : value_;
}

Operand matrix(const void* address, cudaDataType type, int rows, int columns, int leading,
               int operation) {
  if (rows < 0 || columns < 0 || operation < kAsItIs || operation > kAdjoint) return std::nullopt;
  if (leading < std::max(operation == kAsItIs ? rows : columns, 1)) return std::nullopt;
  if (operation == kAsItIs) return Matrix{address, type, rows, columns, 1, leading};
  return Matrix{address, type, rows, columns, leading, 1, operation == kAdjoint};
}

Operand vector(const void* address, cudaDataType type, int count, int step) {
  if (count < 0) return std::nullopt;
  const Matrix column{address, type, count, 1, step, 0};
  return step < 0 && count > 0 ? column.moved_by(int64_t{1 - count} * step) : column;
}

void combine(const Matrix& out, Number alpha, const std::function<Dense()>& first, Number beta,
             const Matrix& second) {
  Dense sum{out.rows, out.columns};
  const auto add = [&](Number factor, const Dense& term) {
    for (size_t i = 0; i < sum.values.size(); ++i) sum.values[i] += scaled(factor, term.values[i]);
  };
  // Adding to a negative zero keeps the sign of a zero that is only copied.
  if (alpha != 0.0 || beta != 0.0) std::ranges::fill(sum.values, Number(-0.0, -0.0));
  if (alpha != 0.0) add(alpha, first());
  if (beta != 0.0) add(beta, second.read());
  out.write(sum);
}

Status launch(const Handle* handle, const char* name, std::function<void()> compute) {
  if (!handle) return kNotInitialized;
  return queue(handle->stream, name, std::move(compute)) ? kSuccess : kExecutionFailed;
}

LIBRARY_API cublasCreate_v2(Handle** out) {
  *out = new Handle;
  return kSuccess;
}
LIBRARY_API cublasDestroy_v2(Handle* handle) {
  delete handle;
  return kSuccess;
}
LIBRARY_API cublasSetStream_v2(Handle* handle, cudaStream_t stream) {
  return set(handle, &Handle::stream, stream);
}
LIBRARY_API cublasGetStream_v2(Handle* handle, cudaStream_t* out) {
  return get(handle, &Handle::stream, out);
}
LIBRARY_API cublasSetPointerMode_v2(Handle* handle, int mode) {
  return set(handle, &Handle::device_pointers, mode);
}
LIBRARY_API cublasGetPointerMode_v2(Handle* handle, int* out) {
  return get(handle, &Handle::device_pointers, out);
}
LIBRARY_API cublasSetMathMode(Handle* handle, int mode) {
  return set(handle, &Handle::math_mode, mode);
}
LIBRARY_API cublasGetMathMode(Handle* handle, int* out) {
  return get(handle, &Handle::math_mode, out);
}
LIBRARY_API cublasSetWorkspace_v2(Handle*, void*, size_t) {
  return kSuccess;
}
LIBRARY_API cublasSetSmCountTarget(Handle*, int) {
  return kSuccess;
}
LIBRARY_API cublasGetVersion_v2(Handle*, int* out) {
  *out = CUDART_VERSION / 1000 * 10000;
  return kSuccess;
}

}  // namespace sim::cublas
