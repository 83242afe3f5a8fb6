// Writes rows of different lengths into one tensor, with a value in the gaps.
#pragma once

#include "cpu/copy/cast.h"
#include "cpu/read/arrow/lists.h"

#include <ATen/core/Tensor.h>

#include <vector>

namespace tc {

struct PadLayout {
  Dims shape;  // rows, length, and the axes that all rows share; its size has been checked
  ScalarType dtype = ScalarType::Undefined;
  c10::Device device{c10::kCPU};
  IntArrayRef lengths;
  bool left = false;  // the gap comes before the data
  c10::Scalar value;
  alignas(16) char value_bytes[kLargestItem] = {};

  int64_t gap(size_t row) const { return shape[1] - lengths[row]; }
};

// The result on the host, or in the buffer that takes it to its device.
class PaddedBuffer {
 public:
  PaddedBuffer(const PadLayout& layout, const Request& request);

  // Fills the row's gap, and returns where its data goes. It needs no GIL.
  char* open(size_t row) const;

  // Fills the row from a host source of its shape: a View, Parts or Lazy.
  void write(size_t row, const Source& source) const;

  // Fills the rows of a chunk, and uses up its values. `starts` are those of its ArrowLists.
  void write(ArrowLists::Chunk& chunk, const int64_t* starts) const;

  // The result on its device.
  at::Tensor finish();

 private:
  void fill(char* dst, int64_t bytes) const;

  const PadLayout& layout_;
  at::Tensor tensor_;
  char* data_;
  Dims strides_;      // of a row, in bytes
  bool fills_bytes_;  // all bytes of the value are the same
};

// The next two take one array of any form for each row. An empty row may have any shape.

// Through the gather kernel, for arrays that ATen does not have to see.
at::Tensor pad_on_cuda(const PadLayout& layout, std::vector<Source>& rows, const Request& request);

// In one concatenation, which autograd and torch's modes follow.
at::Tensor pad_through_aten(const PadLayout& layout, std::vector<Source>& rows,
                            const Request& request);

// For rows of one length, which are one tensor with the layout's dtype and device.
at::Tensor pad_block(const PadLayout& layout, const at::Tensor& rows, const Request& request);

// True where the result has data.
at::Tensor padding_mask(const PadLayout& layout, const Request& request);

}  // namespace tc
