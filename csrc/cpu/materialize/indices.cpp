#include "cpu/materialize/indices.h"

#include "cpu/compat/modes.h"
#include "cpu/compat/torch_python.h"
#include "cpu/core/error.h"
#include "cpu/device/cuda.h"
#include "cpu/materialize/join.h"
#include "cpu/materialize/materialize.h"
#include "cpu/read/tensor.h"

#include <cmath>

namespace tc {
namespace {

template <class T>
void check_values(const at::Tensor& values, const Source& array) {
  const T* first = static_cast<const T*>(values.const_data_ptr());
  const auto fits = [](T value) {
    if constexpr (std::is_integral_v<T>) {
      return value >> 63 == 0;
    } else {
      return (value >= T{-0x1p63}) & (value < T{0x1p63});
    }
  };
  const int64_t count = values.numel();
  int misfits = 0;
  for (int64_t i = 0; i < count; ++i) misfits |= !fits(first[i]);
  if (!misfits) return;
  const T value = *std::find_if_not(first, first + count, fits);
  refuse(std::isfinite(static_cast<double>(value)) ? PyExc_OverflowError : PyExc_ValueError,
         "this ", type_name(array.origin.get()), " holds ", value,
         ", which is no int64 index; drop or replace such values first");
}

}  // namespace

void check_indices(Source& array, const Request& request) {
  const at::Tensor* tensor = array.form == Form::Tensor ? &unwrap_tensor(array.object()) : nullptr;
  const ScalarType dtype = tensor ? tensor->scalar_type() : array.view.dtype;
  if (!may_be_no_index(dtype) || !find_dtype(dtype)) return;
  if (c10::isComplexType(dtype)) {
    refuse(PyExc_TypeError, "this ", type_name(array.origin.get()),
           " is complex, and so holds no indices; take its real part first");
  }
  if (tensor && !is_plain(*tensor)) return;
  Source probe(array.origin.get());
  probe.form = Form::View;
  if (tensor) {
    probe.view = owning_view(*tensor);
  } else {
    const ForeignView& view = as_view(array);
    probe.view = view.borrowed_from(array.origin.get());
    probe.view.swapped = view.swapped;
    probe.view.also_default_stream = view.also_default_stream;
  }
  if (probe.view.empty()) return;
  if (const c10::Device device = probe.view.device; device.is_cuda()) {
    Cuda* cuda = cuda_if_built();
    if (!cuda || cuda->capturing(device.index(), cuda->current_stream(device.index()))) return;
  }
  const BelowModes below;
  const ScalarType wide = item_size(dtype) == 8 ? dtype : ScalarType::Float;
  const ForeignView& view = probe.view;
  const bool readable = view.device.is_cpu() && wide == dtype && view.c_contiguous() &&
                        !view.swapped &&
                        reinterpret_cast<uintptr_t>(view.data) % item_size(wide) == 0;
  const at::Tensor values =
      readable ? wrap_memory(view, Owner()) : copy_foreign(probe, wide, c10::kCPU, request);
  if (wide == ScalarType::Float) return check_values<float>(values, array);
  if (wide == ScalarType::Double) return check_values<double>(values, array);
  check_values<uint64_t>(values, array);
}

}  // namespace tc
