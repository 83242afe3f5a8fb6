#include "cpu/nested/runs.h"

#include "cpu/copy/cast_value.h"
#include "cpu/core/numpy.h"
#include "cpu/core/torch_python.h"
#include "cpu/nested/number.h"
#include "cpu/read/tensor.h"

#include <cstring>

namespace tc {
namespace {

// How many items ahead an object is fetched into the cache.
constexpr int64_t kLookAhead = 16;

bool read_int(PyObject* item, int64_t& value) {
  const auto* integer = reinterpret_cast<PyLongObject*>(item);
#if PY_VERSION_HEX >= 0x030C0000
  if (C10_LIKELY(PyUnstable_Long_IsCompact(integer))) {
    value = PyUnstable_Long_CompactValue(integer);
    return true;
  }
#else
  // Zero has no digit, and Python 3.10 allocates none for it.
  if (const Py_ssize_t size = Py_SIZE(item); C10_LIKELY(-1 <= size && size <= 1)) {
    value = size == 0 ? 0 : size * static_cast<int64_t>(integer->ob_digit[0]);
    return true;
  }
#endif
  int overflow = 0;
  value = PyLong_AsLongLongAndOverflow(item, &overflow);
  return !overflow;
}

template <class T>
int64_t store_numbers(PyObject* const* items, int64_t count, const KnownTypes& known, char* dst) {
  T* out = reinterpret_cast<T*>(dst);
  const PyTypeObject *real = known.real, *integer = known.integer, *boolean = known.boolean;
  const PyTypeObject* numpy_scalar = known.numpy_scalar;
  for (int64_t i = 0; i < count; ++i) {
    PyObject* item = items[i];
    const PyTypeObject* type = Py_TYPE(item);
    if (__builtin_expect(type == real, !std::is_integral_v<T>)) {
      const double value = PyFloat_AS_DOUBLE(item);
      if (kIsInteger<T> && !integer_fits<T>(value)) return i;
      out[i] = cast_value<T>(value);
    } else if (C10_LIKELY(type == integer)) {
      int64_t value = 0;
      if (!read_int(item, value) || !integer_fits<T>(value)) return i;
      // torch takes an integer to a float through a double.
      out[i] = std::is_integral_v<T> ? cast_value<T>(value) : cast_value<T>(double(value));
    } else if (type == boolean) {
      out[i] = cast_value<T>(item == Py_True);
    } else if (type == numpy_scalar) {
      std::memcpy(static_cast<void*>(out + i), item + 1, sizeof(T));
    } else {
      return i;
    }
  }
  return count;
}

const void* ndarray_bytes(PyObject* item, const KnownTypes& known, IntArrayRef shape) {
  PyArrayObject* array = as_ndarray(item);
  const bool fits = reinterpret_cast<PyObject*>(PyArray_DESCR(array)) == known.numpy_dtype.get() &&
                    PyArray_IS_C_CONTIGUOUS(array) &&
                    std::equal(shape.begin(), shape.end(), PyArray_DIMS(array),
                               PyArray_DIMS(array) + PyArray_NDIM(array));
  return fits ? PyArray_DATA(array) : nullptr;
}

const void* tensor_bytes(PyObject* item, IntArrayRef shape, ScalarType dtype, int64_t bytes) {
  const at::Tensor& tensor = unwrap_tensor(item);
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  if (!is_plain(tensor, c10::DispatchKey::CPU) || tensor.scalar_type() != dtype ||
      impl.sizes() != shape || !impl.is_contiguous() || has_gradients(tensor)) {
    return nullptr;
  }
  const c10::Storage& storage = impl.unsafe_storage();
  const int64_t start = impl.storage_offset() * item_size(dtype);
  if (!storage || !storage.data() || start + bytes > static_cast<int64_t>(storage.nbytes())) {
    return nullptr;
  }
  return static_cast<const char*>(storage.data()) + start;
}

}  // namespace

NumberLoop number_loop(ScalarType dtype) {
  NumberLoop loop = nullptr;
  visit_dtype(dtype, [&](auto tag) { loop = store_numbers<typename decltype(tag)::type>; });
  return loop;
}

int64_t copy_arrays(PyObject* const* items, int64_t count, const KnownTypes& known,
                    IntArrayRef shape, ScalarType dtype, char* dst) {
  const int64_t bytes = count_elements(shape) * item_size(dtype);
  const PyTypeObject* tensor = known.tensors ? tensor_type() : nullptr;
  for (int64_t i = 0; i < count; ++i) {
    PyObject* item = items[i];
    if (i + kLookAhead < count) __builtin_prefetch(items[i + kLookAhead]);
    const void* src = PyArray_CheckExact(item)  ? ndarray_bytes(item, known, shape)
                      : Py_TYPE(item) == tensor ? tensor_bytes(item, shape, dtype, bytes)
                                                : nullptr;
    if (!src) return i;
    std::memcpy(dst + i * bytes, src, bytes);
  }
  return count;
}

}  // namespace tc
