#include "cpu/materialize/materialize.h"

#include "cpu/copy/engine.h"
#include "cpu/core/modes.h"
#include "cpu/core/torch_python.h"
#include "cpu/materialize/allocate.h"
#include "cpu/materialize/copy_on_write.h"
#include "cpu/materialize/device_reader.h"

#include <ATen/ops/empty_like.h>
#include <ATen/ops/from_blob.h>

namespace tc {
namespace {

at::Tensor share_host(ForeignView& view, const Request& request) {
  at::Tensor tensor = wrap_memory(view, view.take_owner());
  if (view.readonly && request.protect_readonly) {
    copy_on_first_write(*tensor.storage().unsafeGetStorageImpl());
  }
  return tensor;
}

at::Tensor share_device(ForeignView& view, const Request& request) {
  Cuda& cuda = *cuda_if_built();
  const DeviceIndex device = view.device.index();
  if (view.stream != kNoStream && sync_enabled(request.sync)) {
    cuda.order(device, view.stream, cuda.current_stream(device));
  }
  at::Tensor tensor;
  cuda.on_device(device, [&] { tensor = wrap_memory(view, cuda.hold(view.take_owner(), device)); });
  return tensor;
}

at::Tensor copy_host(ForeignView& view, const Plan& plan, const Request& request) {
  at::Tensor staging = allocate_staging(view.shape, plan.dtype, plan.device, request);
  CopyJob job = copy_job(view, staging.mutable_data_ptr(), plan.dtype,
                         c_strides(view.shape, item_size(plan.dtype)));
  job.unit_range = request.unit_range;
  copy_on_host(std::move(job));
  at::Tensor result = send_to(std::move(staging), plan.device);
  view.take_owner();
  return result;
}

at::Tensor copy_device(ForeignView& view, const Plan& plan, const Request& request) {
  const BelowModes below;
  DeviceReader reader(request);
  at::Tensor result = reader.copy_to(view, plan.dtype, plan.device);
  reader.finish();
  return result;
}

}  // namespace

at::Tensor wrap_memory(const ForeignView& view, Owner owner) {
  const int shift = __builtin_ctzll(item_size(view.dtype));
  const int64_t low_bits = (int64_t{1} << shift) - 1;
  Dims strides = view.strides;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    // The plan lets such a stride through only on an axis of length 1, where it means nothing.
    const int64_t stride = view.strides[axis];
    strides[axis] = stride < 0 || (stride & low_bits) ? 1 : stride >> shift;
  }
  const ReleaseFn deleter = owner.get_deleter();
  return at::for_blob(view.data, view.shape)
      .strides(strides)
      .context(owner.release(), deleter)
      .options(at::TensorOptions().dtype(view.dtype).device(view.device))
      .target_device(view.device)
      .make_tensor();
}

CopyJob copy_job(const ForeignView& view, void* dst, ScalarType to, Dims dst_strides) {
  if (c10::isComplexType(view.dtype) && !c10::isComplexType(to) && to != ScalarType::Bool) {
    warn(PyExc_UserWarning, "casting complex values to a real dtype drops their imaginary parts");
  }
  return {view.data, view.dtype, view.swapped, static_cast<char*>(dst),
          to,        view.shape, view.strides, std::move(dst_strides)};
}

at::Tensor materialize_view(ForeignView& view, const Plan& plan, const Request& request) {
  if (plan.device.is_meta() || (view.empty() && !plan.device.is_cpu())) {
    at::Tensor result = allocate_on(view.shape, plan.dtype, plan.device);
    view.take_owner();
    return result;
  }
  if (view.empty()) return copy_host(view, plan, request);
  if (view.device.is_cpu()) {
    return plan.shares_view() ? lift(share_host(view, request)) : copy_host(view, plan, request);
  }
  return lift(plan.shares_view() ? share_device(view, request) : copy_device(view, plan, request));
}

at::Tensor with_strides(const at::Tensor& tensor, const Request& request) {
  const IntArrayRef strides = *request.stride;
  if (tensor.strides() == strides) return tensor;
  const bool copies = needs_restride(request, tensor.sizes(), tensor.strides(), 1);
  return run_aten([&] {
    return copies ? tensor.new_empty_strided(tensor.sizes(), strides).copy_(tensor)
                  : tensor.as_strided(tensor.sizes(), strides);
  });
}

at::Tensor materialize_tensor(const at::Tensor& tensor, const Plan& plan, const Request& request) {
  const bool wants_grad = request.requires_grad == true;
  const bool detaches =
      !request.keep_history || (request.requires_grad && wants_grad != tensor.requires_grad());
  if (plan.shares_view() && !detaches && !(request.stride && tensor.strides() != *request.stride))
    return {};
  return run_aten([&] {
    const at::Tensor input = detaches ? tensor.detach() : tensor;
    if (plan.shares_view() || plan.why == Why::Stride) return input;
    const auto options = at::TensorOptions().dtype(plan.dtype).device(plan.device);
    if (request.pin_memory && plan.device.is_cpu()) {
      return at::empty_like(input, options.pinned_memory(true)).copy_(input);
    }
    return input.to(plan.device, plan.dtype, false, true);
  });
}

}  // namespace tc
