#include "cpu/materialize/value_checks.h"

#include "cpu/compat/modes.h"
#include "cpu/compat/torch_python.h"
#include "cpu/copy/fit.h"
#include "cpu/core/error.h"
#include "cpu/device/cuda.h"
#include "cpu/materialize/join.h"
#include "cpu/materialize/materialize.h"
#include "cpu/read/tensor.h"

#include <cmath>
#include <iomanip>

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

template <class T>
int64_t first_fraction(const at::Tensor& values, int64_t count) {
  const T* first = static_cast<const T*>(values.const_data_ptr());
  return std::find_if(first, first + count, [](T value) { return value != std::trunc(value); }) -
         first;
}

// The values as `wide`, packed and on the host. Undefined if there are none, or none to be read.
at::Tensor host_values(Source& array, ScalarType wide, const Request& request) {
  const at::Tensor* tensor = array.form == Form::Tensor ? &unwrap_tensor(array.object()) : nullptr;
  if (tensor && !is_plain(*tensor)) return {};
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
  if (probe.view.empty()) return {};
  if (const c10::Device device = probe.view.device; device.is_cuda()) {
    Cuda* cuda = cuda_if_built();
    if (!cuda || cuda->capturing(device.index(), cuda->current_stream(device.index()))) return {};
  }
  const BelowModes below;
  const ForeignView& view = probe.view;
  const bool readable = view.device.is_cpu() && wide == view.dtype && view.c_contiguous() &&
                        !view.swapped &&
                        reinterpret_cast<uintptr_t>(view.data) % item_size(wide) == 0;
  return readable ? wrap_memory(view, Owner()) : copy_foreign(probe, wide, c10::kCPU, request);
}

}  // namespace

void check_indices(Source& array, const Request& request) {
  const ScalarType dtype = dtype_of(array);
  if (!may_be_no_index(dtype) || !find_dtype(dtype)) return;
  if (c10::isComplexType(dtype)) {
    refuse(PyExc_TypeError, "this ", type_name(array.origin.get()),
           " is complex, and so holds no indices; take its real part first");
  }
  const ScalarType wide = item_size(dtype) == 8 ? dtype : ScalarType::Float;
  const at::Tensor values = host_values(array, wide, request);
  if (!values.defined()) return;
  if (wide == ScalarType::Float) return check_values<float>(values, array);
  if (wide == ScalarType::Double) return check_values<double>(values, array);
  check_values<uint64_t>(values, array);
}

void check_pixels(Source& image, const Request& request) {
  const ScalarType dtype = dtype_of(image), to = request.dtype_for(dtype);
  if (!find_dtype(dtype) || !find_dtype(to) || Fit(dtype, to).always()) return;
  const bool real = c10::isFloatingType(dtype);
  const ScalarType wide = real && dtype != ScalarType::Double ? ScalarType::Float : dtype;
  const at::Tensor values = host_values(image, wide, request);
  if (!values.defined()) return;
  const auto* data = static_cast<const char*>(values.const_data_ptr());
  const int64_t misfit = Fit(wide, to).first_misfit(data, values.numel());
  const int64_t found = !real                       ? misfit
                        : wide == ScalarType::Float ? first_fraction<float>(values, misfit)
                                                    : first_fraction<double>(values, misfit);
  if (found == values.numel()) return;
  const BelowModes below;
  const c10::Scalar value = values.detach().view(-1)[found].item();
  const bool no_integer = real && (found < misfit || std::isnan(value.toDouble()));
  refuse(value.isComplex() ? PyExc_TypeError
         : no_integer      ? PyExc_ValueError
                           : PyExc_OverflowError,
         "this ", type_name(image.origin.get()), " has the pixel value ",
         std::setprecision(wide == ScalarType::Double ? 15 : 7), value, ", which ", dtype_name(to),
         " cannot hold; leave dtype out, or scale and round the pixels first");
}

}  // namespace tc
