#include "cpu/scan/alike.h"

#include "cpu/classify/classify.h"
#include "cpu/compat/modes.h"
#include "cpu/compat/numpy.h"
#include "cpu/compat/torch_python.h"
#include "cpu/copy/engine.h"
#include "cpu/device/cuda.h"
#include "cpu/materialize/allocate.h"
#include "cpu/materialize/assemble.h"
#include "cpu/materialize/join.h"
#include "cpu/plan/result.h"
#include "cpu/read/tensor.h"
#include "cpu/scan/cursor.h"

#include <ATen/ops/stack.h>

#include <cstring>

namespace tc {
namespace {

// How many items ahead an object is fetched into the cache.
constexpr int64_t kLookAhead = 16;

template <class Length>
bool equal(IntArrayRef expected, const Length* found, size_t count) {
  if (count != expected.size()) return false;
  for (size_t axis = 0; axis < count; ++axis) {
    if (found[axis] != expected[axis]) return false;
  }
  return true;
}

template <int Bytes>
int64_t move_each(const AlikeArrays& alike, PyObject* const* items, int64_t count, char* dst,
                  int64_t bytes) {
  for (int64_t i = 0; i < count; ++i) {
    if (i + kLookAhead < count) __builtin_prefetch(items[i + kLookAhead]);
    const char* src = alike.data_of(items[i]);
    if (!src) return i;
    std::memcpy(dst + i * bytes, src, Bytes ? Bytes : bytes);
  }
  return count;
}

at::Tensor stack_in_aten(PyObject* data, const Request& request) {
  const std::vector<at::Tensor> tensors = alike_tensors(data, is_tensor_or_parameter, request);
  if (tensors.empty()) return {};
  const ScalarType dtype = request.dtype_for(tensors[0].scalar_type());
  check_requires_grad(request, dtype);
  const int64_t axis = stack_axis(request.stack_dim.value_or(0), tensors[0].dim() + 1);
  // The cast's second allocation is smaller than the graph of one cast for each item.
  return run_aten([&] {
    const at::Tensor stacked = at::stack(tensors, axis);
    return (stacked.scalar_type() == dtype ? stacked : stacked.to(dtype)).contiguous();
  });
}

at::Tensor stack_on_host(PyObject* data, Source& first, const Request& request) {
  constexpr int64_t kSmallItem = 1024;  // elements
  const ForeignView& view = first.view;
  const int64_t count = Py_SIZE(data);
  const int64_t axis = stack_axis(request.stack_dim.value_or(0), view.shape.size() + 1);
  // The scan is as fast for these, and needs no table of addresses.
  if (axis == 0 && count > 64 && count_elements(view.shape) < kSmallItem) return {};
  const ScalarType dtype = request.dtype_for(view.dtype);
  const AlikeArrays alike(first, dtype, request.keep_history);
  // The copy may release the GIL, and so needs references of its own.
  const Ref items = checked(PySequence_Tuple(data));
  c10::SmallVector<const char*, 64> sources;
  const auto find_sources = [&] {
    sources.clear();
    for (PyObject* item : c10::ArrayRef(PySequence_Fast_ITEMS(items.get()), count)) {
      if (!sources.emplace_back(alike.data_of(item))) return false;
    }
    return true;
  };
  const c10::Device device = target_device(request, c10::kCPU);
  if (device.is_meta() || Py_SIZE(items.get()) != count || !find_sources()) return {};
  check_requires_grad(request, dtype);
  Dims shape = view.shape;
  shape.insert(shape.begin() + axis, count);
  at::Tensor result = allocate_staging(shape, dtype, device, request);
  Dims strides = c_strides(shape, item_size(dtype));
  const int64_t step = strides[axis];
  strides.erase(strides.begin() + axis);
  CopyJob job = copy_job(view, result.mutable_data_ptr(), dtype, std::move(strides));
  for (size_t i = 0; device.is_cuda() && i < sources.size(); ++i)
    wait_for_downloads(sources[i], device, request.sync);
  // Those allocations and the warning of such a cast run Python code, which may move an array.
  const bool ran_python = request.shared_memory || request.pin_memory || !device.is_cpu() ||
                          c10::isComplexType(view.dtype);
  if (ran_python && !find_sources()) return {};
  copy_each_on_host(std::move(job), sources, step);
  return send_to(std::move(result), device);
}

}  // namespace

bool AlikeArrays::can_start_with(const Source& first) {
  PyObject* object = first.object();
  if (!first.view.data || first.view.empty() || !first.view.device.is_cpu()) return false;
  return PyArray_CheckExact(object) ? !classify(object).registered : is_tensor_or_parameter(object);
}

AlikeArrays::AlikeArrays(const Source& first, ScalarType to, bool keep_history)
    : type_(Py_TYPE(first.object())), keep_history_(keep_history) {
  const ForeignView& view = first.view;
  job_ = {nullptr, view.dtype, view.swapped, nullptr,
          to,      view.shape, view.strides, c_strides(view.shape, item_size(to))};
  if (type_ == &PyArray_Type) {
    PyArrayObject* array = as_ndarray(first.object());
    numpy_type_ = PyArray_TYPE(array);
    if (!PyArray_IS_C_CONTIGUOUS(array)) strides_ = view.strides;
    return;
  }
  const at::Tensor& tensor = unwrap_tensor(first.object());
  if (!tensor.is_contiguous()) strides_ = Dims(tensor.strides());
  reach_ = 1;
  for (int64_t axis = 0; axis < tensor.dim(); ++axis)
    reach_ += (tensor.size(axis) - 1) * tensor.stride(axis);
}

inline const char* AlikeArrays::ndarray_data(PyObject* item) const {
  PyArrayObject* array = as_ndarray(item);
  const size_t ndim = PyArray_NDIM(array);
  const bool alike = PyArray_TYPE(array) == numpy_type_ &&
                     PyArray_ISBYTESWAPPED(array) == job_.swapped &&
                     equal(job_.shape, PyArray_DIMS(array), ndim) &&
                     (strides_.empty() ? PyArray_IS_C_CONTIGUOUS(array)
                                       : equal(strides_, PyArray_STRIDES(array), ndim));
  return alike ? PyArray_BYTES(array) : nullptr;
}

inline const char* AlikeArrays::tensor_data(PyObject* item) const {
  const at::Tensor& tensor = unwrap_tensor(item);
  const c10::TensorImpl& impl = impl_of(tensor);
  if (!is_plain(tensor, c10::DispatchKey::CPU) || tensor.scalar_type() != job_.from ||
      !equal(job_.shape, impl.sizes().data(), impl.sizes().size()) ||
      !(strides_.empty() ? impl.is_contiguous() : impl.strides() == IntArrayRef(strides_)) ||
      (keep_history_ && has_gradients(tensor)))
    return nullptr;
  const c10::Storage& storage = storage_or_null(tensor);
  const int64_t size = impl.dtype().itemsize(), start = impl.storage_offset();
  if (!storage || !storage.data() ||
      (start + reach_) * size > static_cast<int64_t>(storage.nbytes()))
    return nullptr;
  return static_cast<const char*>(storage.data()) + start * size;
}

const char* AlikeArrays::data_of(PyObject* item) const {
  if (Py_TYPE(item) != type_) return nullptr;
  return numpy_type_ >= 0 ? ndarray_data(item) : tensor_data(item);
}

int64_t AlikeArrays::write(PyObject* const* items, int64_t count, IntArrayRef shape, char* dst) {
  if (Py_TYPE(items[0]) != type_ || !equal(job_.shape, shape.data(), shape.size())) return 0;
  const int64_t bytes = count_elements(shape) * item_size(job_.to);
  if (strides_.empty() && job_.moves_bits() && !job_.swapped) {
    const auto move = bytes == 4 ? move_each<4> : bytes == 8 ? move_each<8> : move_each<0>;
    return move(*this, items, count, dst, bytes);
  }
  for (int64_t i = 0; i < count; ++i) {
    const char* src = data_of(items[i]);
    if (!src) return i;
    if (!copier_) {
      CopyJob merged = job_;
      merged.merge_axes();
      copier_.emplace(merged);
    }
    (*copier_)(src, dst + i * bytes);
  }
  return count;
}

std::vector<at::Tensor> alike_tensors(PyObject* data, bool (*is_accepted)(PyObject*),
                                      const Request& request) {
  if (request.pin_memory || mode_active()) return {};
  std::vector<at::Tensor> tensors;
  tensors.reserve(Py_SIZE(data));
  ForeignView view;
  for (PyObject* item : c10::ArrayRef(PySequence_Fast_ITEMS(data), Py_SIZE(data))) {
    if (!is_accepted(item)) return {};
    const at::Tensor &tensor = tensors.emplace_back(unwrap_tensor(item)), &first = tensors[0];
    if (!is_plain(tensor) || tensor.dtype() != first.dtype() || tensor.device() != first.device() ||
        tensor.sizes() != first.sizes())
      return {};
    view_tensor(tensor, view);  // torch would read past the end of a storage that has shrunk
  }
  if (tensors.empty() || target_device(request, view.device) != view.device) return {};
  view.shape.push_back(std::ssize(tensors));
  if (view.device.is_cpu()) check_fits_host(view.shape, request.dtype_for(view.dtype));
  return tensors;
}

at::Tensor stack_alike(PyObject* data, const Request& request) {
  if (!is_list_or_tuple(data) || Py_SIZE(data) == 0 || request.as_index) return {};
  PyObject* item = PySequence_Fast_GET_ITEM(data, 0);
  const bool is_ndarray = PyArray_CheckExact(item);
  if (!(is_ndarray || is_tensor_or_parameter(item)) || mode_active()) return {};
  Source first(item);
  try {
    if (is_ndarray) {
      if (classify(item).registered) return {};
      read(first, request.for_items());
    } else {
      const at::Tensor& tensor = unwrap_tensor(item);
      if (!is_plain(tensor) || !find_dtype(tensor.scalar_type()) || tensor.dim() >= kMaxDims)
        return {};
      if (request.keep_history &&
          (has_gradients(tensor) || (tensor.is_cuda() && Py_SIZE(data) >= kManyTensors)))
        return stack_in_aten(data, request);
      view_tensor(tensor, first.view);
    }
  } catch (const Refusal&) {
    return {};  // the scan says where
  }
  return AlikeArrays::can_start_with(first) ? stack_on_host(data, first, request) : at::Tensor();
}

}  // namespace tc
