#include "cpu/materialize/transfer.h"

#include "cpu/compat/modes.h"
#include "cpu/compat/torch_python.h"
#include "cpu/copy/engine.h"
#include "cpu/core/error.h"
#include "cpu/device/cuda.h"
#include "cpu/materialize/allocate.h"
#include "cpu/materialize/join.h"
#include "cpu/plan/result.h"
#include "cpu/read/tensor.h"

#include <ATen/ops/empty_strided.h>

#include <algorithm>

namespace tc {
namespace {

constexpr int64_t kAlignment = 64;

// Makes room for one more array in a buffer of `total` bytes, and returns its offset.
int64_t append(int64_t& total, IntArrayRef shape, ScalarType dtype) {
  check_fits_host(shape, dtype);
  const int64_t offset = (total + kAlignment - 1) / kAlignment * kAlignment;
  total = offset + count_elements(shape) * item_size(dtype);
  check_fits_host(total, ScalarType::Byte);
  return offset;
}

// Queues a plain copy on the device's current stream. One side may be pinned memory.
void copy_bytes(DeviceIndex device, const void* src, void* dst, size_t bytes) {
  CopyJob job;
  job.src = static_cast<const char*>(src);
  job.dst = static_cast<char*>(dst);
  job.from = job.to = ScalarType::Byte;
  job.shape = {static_cast<int64_t>(bytes)};
  job.src_strides = job.dst_strides = {1};
  cuda_if_built()->gather(device, std::move(job));
}

at::Tensor contiguous_on_device(const at::Tensor& tensor) {
  ForeignView view;
  view_tensor(tensor, view);  // raises if the storage has shrunk
  if (tensor.is_contiguous()) return tensor;
  at::Tensor packed = allocate_on(view.shape, view.dtype, view.device);
  cuda_if_built()->gather(view.device.index(),
                          copy_job(view, packed.mutable_data_ptr(), view.dtype));
  return packed;
}

}  // namespace

bool travels_as_bytes(const at::Tensor& tensor) {
  return cuda_if_built() && !mode_active() && is_plain(tensor) && !has_gradients(tensor) &&
         find_dtype(tensor.scalar_type()) && tensor.numel() > 0;
}

void Upload::add(Source source, ScalarType dtype) {
  const Dims shape(array_shape(source));
  const int64_t offset = append(bytes_, shape, dtype);
  Dims strides = c_strides(shape, 1);
  if (source.form == Form::Tensor) {
    // As in Tensor.to(), a layout such as channels-last survives.
    const at::Tensor& tensor = unwrap_tensor(source.object());
    if (tensor.is_non_overlapping_and_dense() && !tensor.is_contiguous()) {
      strides = Dims(tensor.strides());
    }
  }
  items_.push_back({std::move(source), dtype, shape, std::move(strides), offset});
}

void Upload::stage(size_t index) {
  if (!pinned_.defined()) pinned_ = allocate_staging(bytes_, ScalarType::Byte, device_, {});
  Item& item = items_[index];
  Source& source = item.source;
  if (source.form == Form::Tensor) view_tensor(unwrap_tensor(source.object()), source.view);
  if (source.view.shape != item.shape || !source.view.device.is_cpu()) {
    refuse(PyExc_ValueError, "this tensor changed while it was being converted");
  }
  wait_for_downloads(source, device_, true);
  Dims strides = item.strides;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    strides[axis] = item.shape[axis] == 1 ? 0 : strides[axis] * item_size(item.dtype);
  }
  write_values(source, static_cast<char*>(pinned_.mutable_data_ptr()) + item.offset, item.dtype,
               strides);
}

std::vector<at::Tensor> Upload::send() {
  std::vector<at::Tensor> results;
  if (items_.empty()) return results;
  const at::Tensor block = send_to(std::move(pinned_), device_);
  run_aten([&] {
    for (Item& item : items_) {
      const auto options = at::TensorOptions().dtype(item.dtype).device(device_);
      if (items_.size() == 1) {
        results.push_back(
            at::empty_strided(0, 1, options).set_(block.storage(), 0, item.shape, item.strides));
        break;
      }
      const at::Tensor& result =
          results.emplace_back(at::empty_strided(item.shape, item.strides, options));
      copy_bytes(device_.index(), static_cast<const char*>(block.const_data_ptr()) + item.offset,
                 result.mutable_data_ptr(), result.nbytes());
    }
    return block;
  });
  for (Item& item : items_) item.source.view.take_owner();
  return results;
}

void Download::add(const at::Tensor& tensor, ScalarType dtype) {
  refuse_under_capture(*cuda_if_built(), tensor.device().index(), "copying to the host");
  items_.push_back({tensor, dtype});
}

std::vector<at::Tensor> Download::receive(const Request& request) {
  std::vector<at::Tensor> results;
  if (items_.empty()) return results;
  // Do all that can raise before the first copy is queued. An exception after that would free the
  // pinned buffer while the device writes to it.
  int64_t bytes = 0;
  std::vector<int64_t> offsets;
  std::vector<ForeignView> staged(items_.size());
  Request page_locked;
  page_locked.pin_memory = true;
  for (size_t i = 0; i < items_.size(); ++i) {
    const at::Tensor& packed = items_[i].tensor = contiguous_on_device(items_[i].tensor);
    view_tensor(packed, staged[i]);
    offsets.push_back(append(bytes, staged[i].shape, staged[i].dtype));
  }
  const at::Tensor pinned = allocate_staging(bytes, ScalarType::Byte, c10::kCPU, page_locked);

  std::optional<MayBlock> unlocked(std::in_place);
  c10::SmallVector<DeviceIndex, 8> devices;
  for (size_t i = 0; i < items_.size(); ++i) {
    ForeignView& view = staged[i];
    const DeviceIndex device = view.device.index();
    char* slot = static_cast<char*>(pinned.mutable_data_ptr()) + offsets[i];
    copy_bytes(device, view.data, slot, count_elements(view.shape) * item_size(view.dtype));
    view.data = slot;
    if (std::count(devices.begin(), devices.end(), device) == 0) devices.push_back(device);
  }
  for (const DeviceIndex device : devices) cuda_if_built()->synchronize(device);
  unlocked.reset();

  for (size_t i = 0; i < items_.size(); ++i) {
    const ScalarType dtype = items_[i].dtype;
    results.push_back(allocate_staging(staged[i].shape, dtype, c10::kCPU, request));
    copy_on_host(copy_job(staged[i], results.back().mutable_data_ptr(), dtype));
  }
  return results;
}

}  // namespace tc
