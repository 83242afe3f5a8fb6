#include "cpu/scan/scan.h"

#include "cpu/classify/classify.h"
#include "cpu/materialize/allocate.h"
#include "cpu/plan/result.h"
#include "cpu/scan/scanner.h"

#include <c10/core/DefaultDtype.h>
#include <c10/core/ScalarTypeToTypeMeta.h>

namespace tc {

namespace {

// The types of number that leave the dtype as the first item has it, which it returns. Undefined if
// that item needs a closer look.
ScalarType admit_like(PyObject* first, const Request& request, KnownTypes& known) {
  const PyTypeObject* type = Py_TYPE(first);
  const int rank = type == &PyBool_Type      ? 0
                   : type == &PyLong_Type    ? 1
                   : type == &PyFloat_Type   ? 2
                   : type == &PyComplex_Type ? 3
                                             : -1;
  if (rank < 0) {
    if (!is_plain_numpy_number(first) || classify(first).registered) return ScalarType::Undefined;
    const ScalarType natural = read_number(first, std::nullopt).natural;
    known.note_number(first, natural, request.dtype_for(natural));
    return natural;
  }
  known.boolean = &PyBool_Type;
  if (rank >= 1 || request.dtype) known.integer = &PyLong_Type;
  if (rank >= 2 || request.dtype) known.real = &PyFloat_Type;
  if (rank >= 3) known.complex = &PyComplex_Type;
  return rank == 0   ? ScalarType::Bool
         : rank == 1 ? ScalarType::Long
         : rank == 2 ? c10::get_default_dtype_as_scalartype()
                     : c10::typeMetaToScalarType(c10::get_default_complex_dtype());
}

// The first float among the next `budget` nodes.
PyObject* find_float(PyObject* list, int& budget) {
  for (PyObject* item : c10::ArrayRef(PySequence_Fast_ITEMS(list), Py_SIZE(list))) {
    if (--budget < 0) break;
    if (is_list_or_tuple(item)) item = find_float(item, budget);
    if (item && PyFloat_CheckExact(item)) return item;
  }
  return nullptr;
}

// The leaf that tells the dtype, and the shape as the first items have it. Null unless it is short.
PyObject* telling_leaf(PyObject* data, Dims& shape) {
  constexpr size_t kMostAxes = 4;
  PyObject* leaf = data;
  for (int64_t count = 1; is_list_or_tuple(leaf); leaf = PySequence_Fast_GET_ITEM(leaf, 0)) {
    count *= Py_SIZE(leaf);
    if (count == 0 || count > kRunLength || shape.size() == kMostAxes) return nullptr;
    shape.push_back(Py_SIZE(leaf));
  }
  int budget = 32;
  PyObject* real = PyLong_CheckExact(leaf) ? find_float(data, budget) : nullptr;
  return real ? real : leaf;
}

}  // namespace

at::Tensor convert_short_list(PyObject* data, const Request& request) {
  if (is_deque(data) && PySequence_Size(data) <= kRunLength)
    return convert_short_list(checked(PySequence_List(data)).get(), request);
  if (!is_list_or_tuple(data) || request.as_index || request.shared_memory ||
      request.stack_dim.value_or(0) != 0)
    return {};
  Dims shape;
  PyObject* leaf = telling_leaf(data, shape);
  if (!leaf) return {};
  KnownTypes known;
  const ScalarType natural = admit_like(Ref::borrow(leaf).get(), request, known);
  if (natural == ScalarType::Undefined || !target_device(request, c10::kCPU).is_cpu()) return {};
  const ScalarType dtype = request.dtype_for(natural);
  if (request.requires_grad == true && c10::isIntegralType(dtype, true)) return {};
  at::Tensor result = allocate_staging(shape, dtype, c10::kCPU, request);
  char* dst = static_cast<char*>(result.mutable_data_ptr());
  const int64_t bytes = result.numel() * item_size(dtype);
  const bool whole = store_rows(&data, 1, shape, number_loop(dtype), known, bytes, dst) == 1;
  return whole ? lift(std::move(result)) : at::Tensor();
}

Assembly scan(PyObject* data, const Request& request, Purpose purpose, Part* part) {
  Assembly assembly;
  Scanner(request, purpose, assembly, part).run(data);
  return assembly;
}

Assembly scan_iterator(PyObject* iterator, const Request& request) {
  Assembly assembly;
  Scanner(request, Purpose::Convert, assembly).run_iterator(iterator);
  return assembly;
}

}  // namespace tc
