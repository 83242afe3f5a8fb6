#include "cpu/plan/plan.h"

#include "cpu/core/error.h"
#include "cpu/core/torch_python.h"
#include "cpu/materialize/copy_on_write.h"

namespace tc {
namespace {

// What stops torch from describing the memory, if anything.
void inspect_layout(const ForeignView& view, Plan& plan) {
  const int64_t low_bits = item_size(view.dtype) - 1;
  if (view.swapped) {
    plan.why = Why::Swapped;
  } else if (reinterpret_cast<uintptr_t>(view.data) & low_bits) {
    plan.why = Why::Misaligned;
  }
  for (size_t axis = 0; plan.why == Why::Describable && axis < view.shape.size(); ++axis) {
    const int64_t stride = view.strides[axis];
    if (view.shape[axis] == 1 || (stride >= 0 && !(stride & low_bits))) continue;
    plan.why = stride < 0 ? Why::NegativeStride : Why::OddStride;
    plan.axis = axis;
  }
}

Why inspect_rights(const ForeignView& view, const Request& request) {
  if (!view.has_owner()) return Why::NoOwner;
  // Pillow writes True as 255, and torch's kernels take only 1.
  if (view.producer_copy && view.readonly && view.dtype == ScalarType::Bool) return Why::LooseBools;
  if (view.readonly && request.protect_readonly && !(view.device.is_cpu() && kHasCopyOnWrite)) {
    return Why::ReadOnly;
  }
  if (view.producer_copy) return Why::ProducerCopy;
  if (view.readonly) return request.protect_readonly ? Why::CopyOnWrite : Why::Promised;
  return Why::Describable;
}

bool moves(c10::Device from, c10::Device to) {
  return from.type() != to.type() || (from.has_index() && from.index() != to.index());
}

void enforce_copy_policy(const Plan& plan, const Source& source, const Request& request) {
  if (plan.aliases() || request.copy == Copy::IfNeeded || request.copy == Copy::Always) return;
  if (request.copy == Copy::OnlyToProtect && plan.why == Why::ReadOnly) return;
  const std::string name = type_name(source.origin.get()), cause = reason(plan, source);
  if (request.copy == Copy::Never && !request.writable) {
    refuse(PyExc_ValueError, "copy=False, but this ", name, " must be copied: ", cause);
  }
  refuse(PyExc_ValueError, "this ", name, " cannot be shared: ", cause, "; as_tensor() copies it");
}

}  // namespace

Plan plan_view(const Source& source, const Request& request, c10::Device device) {
  const ForeignView& view = source.view;
  Plan plan{request.dtype_for(view.dtype), device};
  check_requires_grad(request, plan.dtype);
  if (request.writable && view.readonly) {
    refuse(PyExc_ValueError, "this ", type_name(source.origin.get()),
           " is read-only, so it cannot be borrowed for writing; use as_tensor() to read it");
  }
  const bool restrides = needs_restride(request, view.shape, view.strides, item_size(view.dtype));
  if (plan.dtype != view.dtype) {
    check_target_dtype(plan.dtype);
    plan.why = Why::Dtype;
  } else if (moves(view.device, device)) {
    plan.why = Why::Device;
  } else if (request.copy == Copy::Always &&
             (!view.producer_copy || view.readonly || request.pin_memory)) {
    plan.why = Why::Requested;
  } else if (restrides) {
    plan.why = Why::Stride;
  } else if (view.empty()) {
    plan.why = Why::Empty;
  } else {
    inspect_layout(view, plan);
    if (plan.why == Why::Describable) plan.why = inspect_rights(view, request);
    // A copy is always C-contiguous, whoever made it.
    if (plan.why == Why::ProducerCopy && !view.c_contiguous()) plan.why = Why::LooseOrder;
  }
  enforce_copy_policy(plan, source, request);
  return plan;
}

Plan plan_tensor(const Source& source, const Request& request, c10::Device device) {
  const at::Tensor& tensor = unwrap_tensor(source.object());
  Plan plan{request.dtype_for(tensor.scalar_type()), device, Why::Unchanged};
  check_requires_grad(request, plan.dtype);
  if (request.stride && tensor.layout() != c10::kStrided) {
    refuse(PyExc_ValueError, "stride= was given, but a sparse tensor has no strides");
  }
  const bool restrides =
      request.stride && needs_restride(request, tensor.sizes(), tensor.strides(), 1);
  if (plan.dtype != tensor.scalar_type()) {
    plan.why = Why::Dtype;
  } else if (moves(tensor.device(), device)) {
    plan.why = Why::Device;
  } else if (request.copy == Copy::Always) {
    plan.why = Why::Requested;
  } else if (restrides) {
    plan.why = Why::Stride;
  } else if (source.view.producer_copy) {
    plan.why = Why::ProducerCopy;
  }
  enforce_copy_policy(plan, source, request);
  return plan;
}

void admit_python_data(const Source& source, const Request& request) {
  PyObject* object = source.origin.get();
  if (source.form == Form::Unsupported) {
    refuse(PyExc_TypeError, "cannot convert ", why_unsupported(object));
  }
  if (request.strict && !source.stand_in && std::string_view(source.protocol) != "numpy") {
    refuse(PyExc_TypeError, "strict=True takes only tensors and arrays, but this ",
           type_name(object), " is a Python ", source.protocol,
           "; pass strict=False to convert it");
  }
  enforce_copy_policy({ScalarType::Undefined, c10::kCPU, Why::PythonData}, source, request);
  if (request.dtype) {
    check_target_dtype(*request.dtype);
    check_requires_grad(request, *request.dtype);
  }
}

bool needs_restride(const Request& request, IntArrayRef shape, IntArrayRef strides, int64_t unit) {
  if (!request.stride) return false;
  const IntArrayRef wanted = *request.stride;
  const auto fail = [&](const char* why) {
    refuse(PyExc_ValueError, "stride is ", tuple_text(wanted), ", which ", why, " the shape ",
           tuple_text(shape));
  };
  if (wanted.size() != shape.size()) fail("has not as many axes as");
  if (count_elements(shape) == 0) return false;
  Dims axes;
  bool differs = false;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    axes.push_back(static_cast<int64_t>(axis));
    differs |= strides[axis] % unit != 0 || strides[axis] / unit != wanted[axis];
  }
  if (!differs) return false;
  std::sort(axes.begin(), axes.end(), [&](int64_t a, int64_t b) { return wanted[a] < wanted[b]; });
  int64_t span = 1, reach = 0;
  for (const int64_t axis : axes) {
    if (wanted[axis] < span) fail("would make elements overlap in");
    if (__builtin_mul_overflow(wanted[axis], shape[axis] - 1, &reach) ||
        __builtin_add_overflow(span, reach, &span)) {
      fail("overflows with");
    }
  }
  return true;
}

void check_target_dtype(ScalarType dtype) {
  if (find_dtype(dtype)) return;
  refuse(PyExc_TypeError, "values cannot be cast to ", dtype_name(dtype),
         "; convert to a numeric dtype, then quantize or view the tensor");
}

void check_requires_grad(const Request& request, ScalarType dtype) {
  if (request.requires_grad != true || c10::isFloatingType(dtype) || c10::isComplexType(dtype)) {
    return;
  }
  refuse(PyExc_TypeError, "requires_grad=True, but ", dtype_name(dtype),
         " has no gradients; pass a floating point or complex dtype");
}

}  // namespace tc
