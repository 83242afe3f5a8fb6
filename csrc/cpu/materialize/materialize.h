// Stage 4: carries out a plan.
#pragma once

#include "cpu/copy/job.h"
#include "cpu/plan/plan.h"

namespace tc {

// Takes the view's owner, and so consumes a capsule, only once little can fail any more.
at::Tensor materialize_view(ForeignView& view, const Plan& plan, const Request& request);

// Undefined if the tensor itself is the result.
at::Tensor materialize_tensor(const at::Tensor& tensor, const Plan& plan, const Request& request);

// The same values with these strides, which the plan has checked.
at::Tensor with_strides(const at::Tensor& tensor, const Request& request);

// A tensor over the view's memory, which `owner` keeps alive.
at::Tensor wrap_memory(const ForeignView& view, Owner owner);

// The copy of a view into `dst`, whose strides are in bytes. Warns if it drops imaginary parts.
CopyJob copy_job(const ForeignView& view, void* dst, ScalarType to, Dims dst_strides);

}  // namespace tc
