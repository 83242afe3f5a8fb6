#include "cpu/materialize/padded.h"

#include "cpu/compat/modes.h"
#include "cpu/compat/torch_python.h"
#include "cpu/compat/torch_tensors.h"
#include "cpu/copy/move.h"
#include "cpu/copy/parallel.h"
#include "cpu/device/cuda.h"
#include "cpu/materialize/allocate.h"
#include "cpu/materialize/device_copier.h"
#include "cpu/materialize/join.h"
#include "cpu/materialize/materialize.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/full.h>

#include <algorithm>
#include <cstring>

namespace tc {
namespace {

constexpr int64_t kRowsWorthAPattern = 64;
constexpr int64_t kShortRow = 1 << 10, kBandBytes = 8 << 10;

at::Tensor filler(const PadLayout& layout, IntArrayRef shape) {
  return at::full(shape, layout.value,
                  at::TensorOptions().dtype(layout.dtype).device(layout.device));
}

}  // namespace

PaddedBuffer::PaddedBuffer(const PadLayout& layout, const Request& request)
    : layout_(layout),
      tensor_(allocate_staging(layout.shape, layout.dtype, layout.device, request)),
      data_(static_cast<char*>(tensor_.mutable_data_ptr())),
      strides_(c_strides(IntArrayRef(layout.shape).slice(1), item_size(layout.dtype))) {
  const char* value = layout.value_bytes;
  fills_bytes_ = std::equal(value + 1, value + item_size(layout.dtype), value);
}

void PaddedBuffer::fill(char* dst, int64_t bytes) const {
  const char* value = layout_.value_bytes;
  if (fills_bytes_) {
    std::memset(dst, value[0], bytes);
    return;
  }
  const int64_t size = item_size(layout_.dtype);
  fill_with_each(value, size, dst, 0, 1, bytes / size);
}

char* PaddedBuffer::open(size_t row) const {
  if (!data_) return nullptr;
  const int64_t step = strides_[0], gap = layout_.gap(row) * step;
  char* start = data_ + row * layout_.shape[1] * step;
  fill(layout_.left ? start : start + layout_.lengths[row] * step, gap);
  return layout_.left ? start + gap : start;
}

void PaddedBuffer::write(size_t row, const Source& source) const {
  char* dst = open(row);
  const ForeignView& view = source.view;
  if (view.empty()) return;
  wait_for_downloads(source, layout_.device, true);
  const int64_t bytes = layout_.lengths[row] * strides_[0];
  // The copy engine takes longer to set up than a short row takes to copy.
  if (bytes < kBytesPerThread && source.form != Form::Parts && source.form != Form::Lazy &&
      view.dtype == layout_.dtype && view.dtype != ScalarType::Bool && !view.swapped &&
      view.c_contiguous()) {
    std::memcpy(dst, view.data, bytes);
  } else {
    write_values(source, dst, layout_.dtype, strides_);
  }
}

void PaddedBuffer::write(ArrowLists::Chunk& chunk, const int64_t* starts) const {
  if (!data_) return;
  wait_for_downloads(chunk.values, layout_.device, true);
  const ForeignView values = packed_values(std::move(chunk.values));
  const int64_t from_size = item_size(values.dtype), width = strides_[0] / item_size(layout_.dtype);
  const Caster cast(values.dtype, layout_.dtype);
  const auto copy_row = [&](size_t row, char* dst) {
    const int64_t count = layout_.lengths[row] * width;
    if (count > 0) cast(values.data + starts[row] * width * from_size, dst, count);
  };
  const int64_t step = strides_[0], row_bytes = layout_.shape[1] * step;
  for_pieces(chunk.rows, row_bytes, [&](int64_t first, int64_t last) {
    size_t row = chunk.first_row + first;
    const size_t end = chunk.first_row + last;
    if (row_bytes > kShortRow) {
      for (; row < end; ++row) copy_row(row, open(row));
    }
    // A call for each small gap costs more than filling a band of whole rows in the L1 cache.
    while (row < end) {
      const size_t band_end = std::min<size_t>(end, row + kBandBytes / row_bytes);
      fill(data_ + row * row_bytes, (band_end - row) * row_bytes);
      for (; row < band_end; ++row) {
        copy_row(row, data_ + row * row_bytes + (layout_.left ? layout_.gap(row) * step : 0));
      }
    }
  });
}

at::Tensor PaddedBuffer::finish() {
  if (data_ || layout_.device.is_cpu()) return send_to(std::move(tensor_), layout_.device);
  return allocate_on(layout_.shape, layout_.dtype, layout_.device);
}

at::Tensor pad_on_cuda(const PadLayout& layout, std::vector<Source>& rows, const Request& request) {
  const BelowModes below;
  const ScalarType dtype = layout.dtype;
  const at::Tensor result = allocate_on(layout.shape, dtype, layout.device);
  if (result.numel() == 0) return result;
  char* data = static_cast<char*>(result.mutable_data_ptr());
  const Dims strides = c_strides(layout.shape, item_size(dtype));

  // One launch over the whole result costs less than one for each gap.
  at::Tensor value = allocate_staging({}, dtype, layout.device, request);
  std::memcpy(value.mutable_data_ptr(), layout.value_bytes, item_size(dtype));
  ForeignView repeated = owning_view(send_to(std::move(value), layout.device).expand(layout.shape));
  DeviceCopier copier(request);
  copier.copy_into(repeated, data, dtype, strides);

  for (size_t row = 0; row < rows.size(); ++row) {
    if (layout.lengths[row] == 0) continue;
    ForeignView& view = rows[row].form == Form::Parts ? rows[row].view : as_view(rows[row]);
    if (view.device.is_cpu()) {
      view = owning_view(copy_foreign(rows[row], dtype, layout.device, request));
    } else if (view.device != layout.device) {
      view = owning_view(copier.copy_to(view, dtype, layout.device));
    }
    char* dst = data + row * strides[0] + (layout.left ? layout.gap(row) * strides[1] : 0);
    copier.copy_into(view, dst, dtype, Dims(strides.begin() + 1, strides.end()));
  }
  copier.finish();
  return result;
}

at::Tensor pad_through_aten(const PadLayout& layout, std::vector<Source>& rows,
                            const Request& request) {
  std::vector<at::Tensor> arrays;
  for (Source& row : rows) {
    arrays.push_back(row.form == Form::Tensor
                         ? unwrap_tensor(row.object())
                         : copy_foreign(row, layout.dtype, layout.device, request));
  }
  const auto joined = [&] {
    Dims shape = layout.shape;
    shape.erase(shape.begin());
    shape[0] -= *std::min_element(layout.lengths.begin(), layout.lengths.end());
    const at::Tensor widest_gap = filler(layout, shape);
    std::vector<at::Tensor> parts;
    for (size_t row = 0; row < arrays.size(); ++row) {
      at::Tensor array = arrays[row].to(layout.device, layout.dtype);
      shape[0] = 0;
      parts.push_back(layout.lengths[row] == 0 ? array.reshape(shape) : std::move(array));
      if (layout.gap(row) == 0) continue;
      parts.insert(parts.end() - layout.left, widest_gap.narrow(0, 0, layout.gap(row)));
    }
    return reshape_temporary(at::cat(parts).contiguous(), layout.shape);
  };
  return pinned_if_asked(run_aten(joined), request);
}

at::Tensor pad_block(const PadLayout& layout, const at::Tensor& rows, const Request& request) {
  const auto joined = [&] {
    Dims shape = layout.shape;
    shape[1] -= rows.size(1);
    const at::Tensor gap = filler(layout, shape);
    return at::cat({layout.left ? gap : rows, layout.left ? rows : gap}, 1).contiguous();
  };
  return pinned_if_asked(run_aten(joined), request);
}

at::Tensor padding_mask(const PadLayout& layout, const Request& request) {
  const int64_t rows = layout.shape[0], length = layout.shape[1];
  if (layout.device.is_meta() || (rows * length == 0 && !layout.device.is_cpu())) {
    return allocate_on({rows, length}, ScalarType::Bool, layout.device);
  }
  at::Tensor mask = allocate_staging({rows, length}, ScalarType::Bool, layout.device, request);
  char* data = static_cast<char*>(mask.mutable_data_ptr());
  const auto write_row = [&](char* dst, int64_t before, int64_t after) {
    std::memset(dst, !layout.left, before);
    std::memset(dst + before, layout.left, after);
  };
  // Each row of the mask is a slice of one pattern. A memcpy of a fixed size avoids the two
  // mispredicted branches that two memsets of varying sizes cost.
  std::vector<char> pattern(rows >= kRowsWorthAPattern ? 2 * length : 0);
  if (!pattern.empty()) write_row(pattern.data(), length, length);
  for_pieces(rows, length, [&](int64_t first, int64_t last) {
    for (int64_t row = first; row < last; ++row) {
      const int64_t before = layout.left ? layout.gap(row) : layout.lengths[row];
      if (pattern.empty()) {
        write_row(data + row * length, before, length - before);
      } else {
        std::memcpy(data + row * length, &pattern[length - before], length);
      }
    }
  });
  return send_to(std::move(mask), layout.device);
}

}  // namespace tc
