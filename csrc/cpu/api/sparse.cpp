// Sparse tensors over plain host parts that are valid, checked in one pass. Each function gives
// None for anything else, which the package's own checks then take, or name the fault of. The
// values of `trusted` indices are not looked at.
#include "cpu/api/arguments.h"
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

Ref valid_coo(PyObject*, Call call) {
  static const Signature<5> signature("valid_coo", 2, 5,
                                      {"indices", "values", "size", "is_coalesced", "trusted"});
  const auto given = signature.parse(call);
  const Ref none = Ref::borrow(Py_None);
  std::optional<Dims> size = given[2] ? sizes_of(given[2]) : std::nullopt;
  const at::Tensor *indices = plain_on_host(given[0]), *values = plain_on_host(given[1]);
  if ((given[2] && !size) || (given[3] && !PyBool_Check(given[3])) || !indices || !values ||
      indices->scalar_type() != ScalarType::Long || indices->dim() != 2 ||
      !indices->is_contiguous() || values->dim() == 0 || indices->size(1) != values->size(0) ||
      indices->numel() == 0)
    return none;
  const int64_t axes = indices->size(0), entries = indices->size(1);
  const int64_t* data = packed_indices<int64_t>(*indices);
  const IntArrayRef dense = values->sizes().slice(1);
  if (!size) {
    size.emplace();
    for (int64_t axis = 0; axis < axes; ++axis)
      size->push_back(length_for(data + axis * entries, entries));
    size->append(dense.begin(), dense.end());
  }
  if (std::ssize(*size) < axes || IntArrayRef(*size).slice(axes) != dense) return none;
  const bool trusted = given[4] == Py_True;
  for (int64_t axis = 0; axis < axes && !trusted; ++axis) {
    if (!all_below(data + axis * entries, entries, (*size)[axis])) return none;
  }
  if (given[3] == Py_True && !trusted && !ascends(data, axes, entries)) return none;
  const std::optional<bool> coalesced = parse_flag(given[3], "is_coalesced");
  return wrap_tensor(run_aten([&] { return unchecked_coo(*indices, *values, *size, coalesced); }));
}

Ref valid_compressed(PyObject*, Call call) {
  static const Signature<6> signature(
      "valid_compressed", 4, 6, {"starts", "indices", "values", "size", "by_columns", "trusted"});
  const auto given = signature.parse(call);
  const Ref none = Ref::borrow(Py_None);
  const std::optional<Dims> size = sizes_of(given[3]);
  const bool by_columns = given[4] == Py_True;
  const at::Tensor *starts = plain_on_host(given[0]), *indices = plain_on_host(given[1]),
                   *values = plain_on_host(given[2]);
  if (!size || size->size() != 2 || !starts || !indices || !values || has_gradients(*values))
    return none;
  for (const at::Tensor* part : {starts, indices, values}) {
    if (part->dim() != 1 || !part->is_contiguous()) return none;
  }
  const int64_t lines = (*size)[by_columns], width = (*size)[!by_columns],
                entries = indices->size(0);
  if (starts->size(0) - 1 != lines || values->size(0) != entries ||
      starts->dtype() != indices->dtype())
    return none;
  const auto check = [&]<class Index>(Index) {
    return given[5] == Py_True || is_canonical(packed_indices<Index>(*starts), lines,
                                               packed_indices<Index>(*indices), entries, width);
  };
  const ScalarType dtype = starts->scalar_type();
  if (!(dtype == ScalarType::Int ? check(int32_t{})
                                 : dtype == ScalarType::Long && check(int64_t{})))
    return none;
  const c10::Layout layout = by_columns ? c10::kSparseCsc : c10::kSparseCsr;
  return wrap_tensor(
      run_aten([&] { return unchecked_compressed(*starts, *indices, *values, *size, layout); }));
}

}  // namespace

PyMethodDef* sparse_functions() {
  static PyMethodDef table[] = {
      method<valid_coo>("valid_coo", "The COO tensor of valid host parts, else None."),
      method<valid_compressed>("valid_compressed", "The same for a CSR or CSC matrix."),
      {}};
  return table;
}

}  // namespace tc
