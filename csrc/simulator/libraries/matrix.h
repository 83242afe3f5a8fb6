// Matrices of any of cuBLAS's types, read into and written from double precision.
#pragma once

#include <library_types.h>

#include <complex>
#include <cstdint>
#include <vector>

namespace sim::libraries {

using Number = std::complex<double>;

// Zero for a type that is not simulated.
size_t size_of(cudaDataType type);
bool is_complex(cudaDataType type);
Number load(const void* host_address, cudaDataType type);
void store(void* host_address, cudaDataType type, Number value);

// Values on the host, column by column.
struct Dense {
  int64_t rows, columns;
  std::vector<Number> values = std::vector<Number>(rows * columns);

  Number& at(int64_t row, int64_t column) { return values[row + column * rows]; }
  Number at(int64_t row, int64_t column) const { return values[row + column * rows]; }
};

Dense multiply(const Dense& left, const Dense& right);

// A matrix in device memory. Only queued work may read or write it.
struct Matrix {
  const void* address;
  cudaDataType type;
  int64_t rows, columns;
  int64_t row_step, column_step;  // in elements
  bool conjugate = false;

  Matrix transposed() const;
  Matrix moved_by(int64_t elements) const;
  Dense read() const;
  void write(const Dense& dense) const;
};

}  // namespace sim::libraries
