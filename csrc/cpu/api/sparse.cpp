// Sparse tensors over plain host parts that are valid, checked in one pass. Each function gives
// None for anything else, which the package's own checks then take, or name the fault of. The
// values of `trusted` indices are not looked at.
#include "cpu/api/functions.h"
#include "cpu/compat/modes.h"
#include "cpu/compat/torch_tensors.h"
#include "cpu/read/tensor.h"

namespace tc {
namespace {

const at::Tensor* plain_on_host(PyObject* object) {
  if (!is_tensor_or_parameter(object) || mode_active()) return nullptr;
  const at::Tensor& tensor = unwrap_tensor(object);
  return is_plain(tensor, c10::DispatchKey::CPU) ? &tensor : nullptr;
}

template <class Index>
const Index* packed_indices(const at::Tensor& tensor) {
  ForeignView view;
  view_tensor(tensor, view);
  return reinterpret_cast<const Index*>(view.data);
}

// As unsigned numbers, negative indices are too large. Inlined in an entry point, this loop and
// that of is_canonical() take six times as long.
template <class Index>
[[gnu::noinline]] bool all_below(const Index* indices, int64_t count, int64_t limit) {
  using Bits = std::make_unsigned_t<Index>;
  if (limit == 0) return count == 0;
  const Bits last =
      static_cast<Bits>(std::min<int64_t>(limit - 1, std::numeric_limits<Index>::max()));
  Bits signs = 0;
  for (int64_t i = 0; i < count; ++i)
    signs |= static_cast<Bits>(indices[i]) | (last - static_cast<Bits>(indices[i]));
  return static_cast<Index>(signs) >= 0;
}

bool ascends(const int64_t* indices, int64_t axes, int64_t entries) {
  for (int64_t entry = 1; entry < entries; ++entry) {
    const int64_t* index = indices + entry;
    int64_t axis = 0;
    for (; axis < axes && index[0] == index[-1]; ++axis) index += axis + 1 < axes ? entries : 0;
    if (axis == axes || index[0] < index[-1]) return false;
  }
  return true;
}

template <class Index>
[[gnu::noinline]] bool is_canonical(const Index* starts, int64_t lines, const Index* indices,
                                    int64_t entries, int64_t width) {
  if (starts[0] != 0 || starts[lines] != entries || !all_below(indices, entries, width))
    return false;
  // An index may fail to rise only at the start of a line.
  Index falls = 0;
  for (int64_t i = 1; i < entries; ++i) falls += indices[i] <= indices[i - 1];
  for (int64_t line = 1; line <= lines; ++line) {
    const int64_t start = starts[line];
    if (start < starts[line - 1] || start > entries) return false;
    if (start > starts[line - 1] && start < entries) falls -= indices[start] <= indices[start - 1];
  }
  return falls == 0;
}

int64_t length_for(const int64_t* indices, int64_t count) {
  const int64_t most = count == 0 ? -1 : *std::max_element(indices, indices + count);
  return std::clamp<int64_t>(most, -1, std::numeric_limits<int64_t>::max() - 1) + 1;
}

// The COO tensor of valid host parts, else None.
TC_INTERNAL(Ref, valid_coo, PyObject* given_indices, PyObject* given_values, Optional given_size,
            Optional is_coalesced, bool trusted) {
  std::optional<Dims> size = given_size ? sizes_of(given_size) : std::nullopt;
  const at::Tensor *indices = plain_on_host(given_indices), *values = plain_on_host(given_values);
  if ((given_size && !size) || (is_coalesced && !PyBool_Check(is_coalesced.object)) || !indices ||
      !values || indices->scalar_type() != ScalarType::Long || indices->dim() != 2 ||
      !indices->is_contiguous() || values->dim() == 0 || indices->size(1) != values->size(0) ||
      indices->numel() == 0)
    return {};
  const int64_t axes = indices->size(0), entries = indices->size(1);
  const int64_t* data = packed_indices<int64_t>(*indices);
  const IntArrayRef dense = values->sizes().slice(1);
  if (!size) {
    size.emplace();
    for (int64_t axis = 0; axis < axes; ++axis)
      size->push_back(length_for(data + axis * entries, entries));
    size->append(dense.begin(), dense.end());
  }
  if (std::ssize(*size) < axes || IntArrayRef(*size).slice(axes) != dense) return {};
  for (int64_t axis = 0; axis < axes && !trusted; ++axis) {
    if (!all_below(data + axis * entries, entries, (*size)[axis])) return {};
  }
  if (is_coalesced == Py_True && !trusted && !ascends(data, axes, entries)) return {};
  const std::optional<bool> coalesced = parse_flag(is_coalesced, "is_coalesced");
  return wrap_tensor(run_aten([&] { return unchecked_coo(*indices, *values, *size, coalesced); }));
}

// The same for a CSR or CSC matrix.
TC_INTERNAL(Ref, valid_compressed, PyObject* given_starts, PyObject* given_indices,
            PyObject* given_values, PyObject* given_size, bool by_columns, bool trusted) {
  const std::optional<Dims> size = sizes_of(given_size);
  const at::Tensor *starts = plain_on_host(given_starts), *indices = plain_on_host(given_indices),
                   *values = plain_on_host(given_values);
  if (!size || size->size() != 2 || !starts || !indices || !values || has_gradients(*values))
    return {};
  for (const at::Tensor* part : {starts, indices, values}) {
    if (part->dim() != 1 || !part->is_contiguous()) return {};
  }
  const int64_t lines = (*size)[by_columns], width = (*size)[!by_columns],
                entries = indices->size(0);
  if (starts->size(0) - 1 != lines || values->size(0) != entries ||
      starts->dtype() != indices->dtype())
    return {};
  const auto check = [&]<class Index>(Index) {
    return trusted || is_canonical(packed_indices<Index>(*starts), lines,
                                   packed_indices<Index>(*indices), entries, width);
  };
  const ScalarType dtype = starts->scalar_type();
  if (!(dtype == ScalarType::Int ? check(int32_t{})
                                 : dtype == ScalarType::Long && check(int64_t{})))
    return {};
  const c10::Layout layout = by_columns ? c10::kSparseCsc : c10::kSparseCsr;
  return wrap_tensor(
      run_aten([&] { return unchecked_compressed(*starts, *indices, *values, *size, layout); }));
}

}  // namespace

}  // namespace tc
