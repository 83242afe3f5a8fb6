#include "cpu/materialize/value_checks.h"

#include "cpu/compat/modes.h"
#include "cpu/compat/torch_python.h"
#include "cpu/core/error.h"
#include "cpu/device/cuda.h"
#include "cpu/materialize/checked_cast.h"
#include "cpu/materialize/join.h"
#include "cpu/materialize/materialize.h"
#include "cpu/plan/result.h"
#include "cpu/read/tensor.h"

#include <cmath>
#include <iomanip>

namespace tc {
namespace {

template <class T>
int64_t first_fraction(const char* values, int64_t count) {
  const T* first = reinterpret_cast<const T*>(values);
  return std::find_if(first, first + count, [](T value) { return value != std::trunc(value); }) -
         first;
}

// The values as `wide`, packed and on the host. The view has no data if none can be read.
ForeignView host_values(Source& array, ScalarType wide, const Request& request) {
  if (array.form == Form::Tensor && !is_plain(unwrap_tensor(array.object()))) return {};
  // A copy of `array` itself would take its owner, which the conversion still needs.
  Source probe(array.origin.get());
  probe.form = Form::View;
  ForeignView& view = probe.view;
  view = array.form == Form::Tensor ? owning_view(unwrap_tensor(array.object()))
                                    : as_view(array).borrowed_from(array.origin.get());
  if (view.empty()) return {};
  if (const c10::Device device = view.device; device.is_cuda()) {
    Cuda* cuda = cuda_if_built();
    if (!cuda || cuda->capturing(device.index(), cuda->current_stream(device.index()))) return {};
  }
  const BelowModes below;
  const bool readable = view.device.is_cpu() && wide == view.dtype && view.c_contiguous() &&
                        !view.swapped &&
                        reinterpret_cast<uintptr_t>(view.data) % item_size(wide) == 0;
  return readable ? std::move(view) : owning_view(copy_foreign(probe, wide, c10::kCPU, request));
}

}  // namespace

void check_indices(Source& array, const Request& request) {
  const ScalarType dtype = dtype_of(array);
  if (!may_be_no_index(dtype) || !find_dtype(dtype)) return;
  check_index_dtype(array);
  const ScalarType wide = item_size(dtype) == 8 ? dtype : ScalarType::Float;
  const ForeignView values = host_values(array, wide, request);
  const Ref value = values.data ? find_misfit_value(values, Fit(wide, ScalarType::Long)) : Ref();
  if (!value) return;
  refuse(std::isfinite(PyFloat_AsDouble(value.get())) ? PyExc_OverflowError : PyExc_ValueError,
         "this ", type_name(array.origin.get()), " holds ", brief_repr(value.get()),
         ", which is no int64 index", kRemedy, "drop or replace such values first");
}

void check_pixels(Source& image, const Request& request) {
  const ScalarType dtype = dtype_of(image), to = request.dtype_for(dtype);
  if (!find_dtype(dtype) || !find_dtype(to) || Fit(dtype, to).always()) return;
  const bool real = c10::isFloatingType(dtype);
  const ScalarType wide = real && dtype != ScalarType::Double ? ScalarType::Float : dtype;
  const ForeignView values = host_values(image, wide, request);
  if (!values.data) return;
  const int64_t count = count_elements(values.shape);
  const int64_t misfit = Fit(wide, to).first_misfit(values.data, count);
  const int64_t found = !real                       ? misfit
                        : wide == ScalarType::Float ? first_fraction<float>(values.data, misfit)
                                                    : first_fraction<double>(values.data, misfit);
  if (found == count) return;
  const BelowModes below;
  const c10::Scalar value = wrap_memory(values, Owner()).view(-1)[found].item();
  const bool no_integer = real && (found < misfit || std::isnan(value.toDouble()));
  refuse(value.isComplex() ? PyExc_TypeError
         : no_integer      ? PyExc_ValueError
                           : PyExc_OverflowError,
         "this ", type_name(image.origin.get()), " has the pixel value ",
         std::setprecision(wide == ScalarType::Double ? 15 : 7), value, ", which ", dtype_name(to),
         " cannot hold", kRemedy, "leave dtype out, or scale and round the pixels first");
}

}  // namespace tc
