#include "cpu/nested/rows.h"

#include "cpu/compat/modes.h"
#include "cpu/compat/torch_python.h"
#include "cpu/compat/torch_tensors.h"
#include "cpu/device/cuda.h"
#include "cpu/materialize/materialize.h"
#include "cpu/nested/naming.h"
#include "cpu/nested/scan.h"
#include "cpu/plan/result.h"

#include <c10/core/DefaultDtype.h>

namespace tc {
namespace {

constexpr size_t kRowsBetweenSignals = 1 << 12;

ScalarType dtype_of_builtin(PyObject* number) {
  if (PyFloat_CheckExact(number)) return c10::get_default_dtype_as_scalartype();
  return PyBool_Check(number) ? ScalarType::Bool : ScalarType::Long;
}

}  // namespace

void RowShape::add(size_t row, IntArrayRef shape) {
  if (shape.empty()) {
    refuse(PyExc_ValueError, name_, "[", row,
           "] is a single number, but a row needs an axis to be ",
           "padded along; pass a list of rows");
  }
  if (shape.size() == 1 && shape[0] == 0) return;
  if (first_.empty()) {
    first_.assign(shape.begin(), shape.end());
    first_row_ = row;
  } else if (shape.slice(1) != rest()) {
    refuse(PyExc_ValueError, "ragged input: ", name_, "[", row, "] has shape ", tuple_text(shape),
           ", but ", name_, "[", first_row_, "] has shape ", tuple_text(first_),
           "; rows may differ only in their first axis");
  }
}

Rows::Rows(PyObject* items, const Request& request, const char* name)
    : request_(request), name_(name), shape_(name) {
  row_request_.dtype = request.dtype;
  row_request_.follow_default_device = false;
  if (!is_list_or_tuple(items)) {
    // What makes its rows one by one may refill one buffer for all of them.
    const Ref iterator = iterate(items);
    while (const Ref item = next_item(iterator.get())) add(item.get(), true);
    return;
  }
  const Py_ssize_t count = Py_SIZE(items);
  rows_.reserve(count);
  lengths_.reserve(count);
  int64_t longest = 0;
  for (Py_ssize_t i = 0; i < count; ++i) {
    if (Py_SIZE(items) != count) changed(i);
    add(PySequence_Fast_GET_ITEM(items, i), false);
    // Checking Python data takes long, so a result past all memory is refused before the rest.
    if (rows_.back().kind == Row::Data && lengths_.back() > longest && all_on_host_ &&
        !target_device(request, c10::kCPU).is_meta()) {
      Dims shape{count, longest = lengths_.back()};
      shape.append(rest().begin(), rest().end());
      const ScalarType so_far = of_values_.empty() ? ScalarType::Undefined : of_values_.result();
      if (so_far != ScalarType::Undefined) check_fits_host(shape, request.dtype_for(so_far));
    }
  }
}

void Rows::add(PyObject* item, bool copies) {
  const size_t index = rows_.size();
  Row& row = rows_.emplace_back(Row{Row::Numbers, Ref::borrow(item), nullptr, {}});
  Dims shape;
  at_row(index, [&] { shape = read_row(row, copies); });
  shape_.add(index, shape);
  if (count_elements(shape) > 0) {
    unit_.expect(row.unit.get(), [&] { return text(name_, "[", index, "]"); });
  }
  lengths_.push_back(shape[0]);
  if (rows_.size() % kRowsBetweenSignals == 0) check_signals();
}

Dims Rows::read_row(Row& row, bool copies) {
  PyObject* item = row.object.get();
  if (is_list_or_tuple(item)) {
    const int64_t length = Py_SIZE(item);
    if (length > 0) {
      PyObject* first = PySequence_Fast_GET_ITEM(item, 0);
      if (!is_builtin_number(first)) return read_data(row, copies);
      of_values_.add(dtype_of_builtin(first));
    }
    if (copies) row.object = checked(PySequence_Tuple(item));
    return {length};
  }
  if (Py_TYPE(item) == tensor_type() && !copies) return adopt(row, {});

  auto source = std::make_unique<Source>(item);
  read(*source, row_request_);
  row.unit = Ref(source->unit);
  if (source->form == Form::OneShot) load(*source);
  if (source->form == Form::Tensor) {
    row.object = Ref::borrow(source->object());
    const at::Tensor& tensor = unwrap_tensor(source->object());
    return adopt(row, copies ? run_aten([&] { return tensor.clone(); }) : at::Tensor());
  }
  const Plan plan = make_plan(*source, row_request_);
  if (source->python_data()) {
    row.object = Ref::borrow(source->object());
    return read_data(row, copies);
  }
  if (copies) return adopt(row, copy_foreign(*source, plan.dtype, plan.device, row_request_));
  row.kind = Row::Array;
  row.array = std::move(source);
  const ForeignView& view = row.array->view;
  note(view.shape, view.dtype, view.device);
  return view.shape;
}

Dims Rows::read_data(Row& row, bool copies) {
  try {
    if (!copies) {
      const Assembly found = scan(row.object.get(), row_request_, Purpose::Check);
      if (found.pieces.empty()) {
        row.kind = Row::Data;
        if (!row.unit) row.unit = Ref::borrow(found.unit.get());
        if (count_elements(found.shape) > 0) of_values_.add(found.dtype);
        return found.shape;
      }
    }
  } catch (const NeedsIterator&) {
    // It can be read only once, which happens next.
  }
  return adopt(row, convert_data(row, request_.dtype));
}

// Makes the row a Tensor: `tensor` if that is defined, and else the row's own object.
Dims Rows::adopt(Row& row, at::Tensor tensor) {
  if (tensor.defined()) row.object = wrap_tensor(std::move(tensor));
  row.kind = Row::Tensor;
  const at::Tensor& values = unwrap_tensor(row.object.get());
  const bool plain = is_plain(values);
  if (!plain && (values.layout() != c10::kStrided || values.is_nested() || values.is_quantized())) {
    refuse(PyExc_TypeError,
           "it is a sparse, nested or quantized tensor; make it a dense one first");
  }
  need_aten_ |= !plain || mode_active() || has_gradients(values) ||
                !find_dtype(values.scalar_type()) || (values.is_cuda() && !cuda_if_built());
  note(values.sizes(), values.scalar_type(), values.device());
  return Dims(values.sizes());
}

void Rows::note(IntArrayRef shape, ScalarType dtype, c10::Device device) {
  (count_elements(shape) > 0 ? of_values_ : of_empty_arrays_).add(dtype);
  if (device.is_cpu()) return;
  all_on_host_ = false;
  if (!request_.device) device_ = common_device(device_, device);
}

at::Tensor Rows::convert_data(Row& row, std::optional<ScalarType> dtype) const {
  Request request = row_request_;
  request.dtype = dtype;
  Assembly assembly = scan(row.object.get(), request, Purpose::Convert);
  if (!row.unit) row.unit = Ref::borrow(assembly.unit.get());
  return assemble(assembly, request);
}

ScalarType Rows::dtype() const {
  if (request_.dtype) return *request_.dtype;
  const Promotion& found = of_values_.empty() ? of_empty_arrays_ : of_values_;
  if (found.empty()) return c10::get_default_dtype_as_scalartype();
  if (found.result() == ScalarType::Undefined) found.refuse_mix();
  return found.result();
}

void Rows::verify(size_t index) {
  if (rows_[index].kind != Row::Numbers) return;
  Dims shape;
  at_row(index, [&] { shape = read_data(rows_[index], false); });
  if (shape != Dims{lengths_[index]}) changed(index);
}

Source Rows::take(size_t index, ScalarType dtype) {
  Row& row = rows_[index];
  if (row.kind == Row::Array) return std::move(*row.array);
  Source source(row.object.get());
  source.form = Form::Tensor;
  if (row.kind != Row::Tensor) {
    at_row(index, [&] { source.stand_in = wrap_tensor(convert_data(row, dtype)); });
  }
  // Python code has run since the row was read.
  const IntArrayRef shape = array_shape(source);
  if (shape.empty() || shape[0] != lengths_[index] || (shape[0] > 0 && shape.slice(1) != rest())) {
    changed(index);
  }
  return source;
}

void Rows::at_row(size_t index, c10::function_ref<void()> work) const {
  naming_errors([&] { return text(name_, "[", index, "]"); }, work);
}

void Rows::changed(size_t index) const {
  refuse(PyExc_ValueError, name_, "[", index, "] changed while it was being converted");
}

}  // namespace tc
