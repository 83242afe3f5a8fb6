// The scan of an iterator, whose length is unknown and whose items can be read only once.
#include "cpu/materialize/allocate.h"
#include "cpu/plan/result.h"
#include "cpu/scan/scanner.h"

#include <cstring>

namespace tc {
namespace {

// `dst` may be `src`. Runs go in the order in which none overwrites what is still to be read.
void recast(const char* src, ScalarType from, char* dst, ScalarType to, int64_t count,
            char* scratch) {
  const Caster cast(from, to);
  const int64_t from_size = item_size(from), to_size = item_size(to);
  const int64_t runs = (count + kRunLength - 1) / kRunLength;
  for (int64_t run = 0; run < runs; ++run) {
    const int64_t start = (to_size > from_size ? runs - 1 - run : run) * kRunLength;
    const int64_t length = std::min(kRunLength, count - start);
    cast(src + start * from_size, scratch, length);
    std::memcpy(dst + start * to_size, scratch, length * to_size);
  }
}

}  // namespace

void Scanner::run_iterator(PyObject* iterator) {
  const Py_ssize_t hint = park_on_shutdown([&] { return PyObject_LengthHint(iterator, 0); });
  if (hint < 0) throw PythonError{};
  Ref item = next_item(iterator);
  if (!item) return run(checked(PyTuple_New(0)).get());
  growing_.emplace().expected_items = hint;
  out_.shape = cursor_.discover_shape(checked(PyTuple_Pack(1, item.get())).get());
  start();
  writing_ = !device_.is_meta();
  const int64_t each = count_elements(shape_at(1));
  for (int64_t index = 0; item; ++index) {
    out_.shape[0] = index + 1;
    if (data_) grow();
    PyObject* node = item.get();
    if (write_run(&node, 1, 1, each) == 1) {
      filled_ += each;
    } else {
      cursor_.path[0] = index;
      visit(node, 1);
      cursor_.forget_all();
    }
    tick(each + 16);
    // The iterator may want its item's memory back for the next.
    item = Ref();
    item = next_item(iterator);
    if (item && data_ && ndim() == 1 && !out_.unit.get()) index += take_numbers(iterator, item);
  }
  finish_growing();
  finish();
}

// Stores `item` and those after it, while they are known numbers and there is room. It returns
// their count, and leaves the next one in `item`.
int64_t Scanner::take_numbers(PyObject* iterator, Ref& item) {
  const int64_t room = std::min(kRunLength, growing_->buffer.capacity() / size_ - filled_);
  const iternextfunc next = Py_TYPE(iterator)->tp_iternext;
  char* dst = slot();
  int64_t count = 0;
  for (; count < room && item; ++count) {
    PyObject* node = item.get();
    if (numbers_(&node, 1, known_, dst + count * size_) == 0) break;
    item = Ref();
    item = Ref::steal(park_on_shutdown([&] { return next(iterator); }));
  }
  if (!item && PyErr_Occurred()) swallow_only(PyExc_StopIteration);
  out_.shape[0] = filled_ += count;
  tick(count);
  return count;
}

// Makes room for the items so far and the current one.
void Scanner::grow() {
  GrowingBuffer& buffer = growing_->buffer;
  int64_t bytes = 0;
  if (!__builtin_mul_overflow(count_elements(out_.shape), size_, &bytes) && data_ &&
      bytes <= buffer.capacity())
    return;
  // The result has to fit with as many items as the iterator has announced.
  const int64_t items = out_.shape[0];
  out_.shape[0] = std::max(items, growing_->expected_items);
  check_fits_host(out_.shape, out_.dtype);
  out_.shape[0] = items;
  if (!buffer.reserve(bytes)) out_of_memory(out_.shape, out_.dtype);
  data_ = buffer.data();
}

void Scanner::widen_storage() {
  const ScalarType common = promotion_.result();
  ScalarType wanted = common == ScalarType::Undefined ? common : request_.dtype_for(common);
  if (request_.as_index && wanted == ScalarType::Undefined) wanted = ScalarType::Long;
  if (!request_.as_index && (growing_->needs_doubles || !promotion_.is_exact()))
    wanted = promotion_.has_complex() ? ScalarType::ComplexDouble : ScalarType::Double;
  if (wanted == out_.dtype) return;
  check_item_dtype(wanted);
  const ScalarType stored = out_.dtype;
  adopt_dtype(wanted);
  if (!data_) return;
  grow();
  recast(data_, stored, data_, wanted, filled_, scratch_);
}

// For the next `count` elements.
void Scanner::note_array_elements(int64_t count) {
  auto& runs = growing_->of_arrays;
  if (count == 0) return;
  if (runs.empty() || runs.back().second != filled_) runs.emplace_back(filled_, filled_);
  runs.back().second += count;
}

// A Python int has to fit the result's dtype, which was not known when it was stored.
void Scanner::check_narrowing(ScalarType dtype) const {
  if (!data_ || !growing_->met_integer || (!growing_->met_huge && swap_unit(dtype) > 2)) return;
  const auto* values = reinterpret_cast<const double*>(data_);
  alignas(16) char spare[kLargestItem];
  const int64_t parts = size_ / int64_t{sizeof(double)};  // 2 for a complex number
  auto run = growing_->of_arrays.begin();
  for (int64_t i = 0; i < filled_ * parts; ++i) {
    if (run != growing_->of_arrays.end() && i == run->first * parts) {
      i = run++->second * parts - 1;
      continue;
    }
    const Number number{ScalarType::Long, Number::Huge, 0, values[i]};
    if (!std::isfinite(values[i]) || store_number(number, dtype, spare)) continue;
    refuse(PyExc_OverflowError, "the data has the integer ", values[i], ", which ",
           dtype_name(dtype), " cannot hold", Remedy::WiderDtype, "pass a wider dtype");
  }
}

void Scanner::finish_growing() {
  const ScalarType stored = out_.dtype;
  if (!request_.dtype && !promotion_.empty()) {
    if (promotion_.result() == ScalarType::Undefined) promotion_.refuse_mix();
    out_.dtype = request_.dtype_for(promotion_.result());
    if (growing_->if_kept && c10::isIntegralType(out_.dtype, true)) throw *growing_->if_kept;
    if (out_.dtype != stored) check_narrowing(out_.dtype);
  }
  if (!data_) return;
  GrowingBuffer& buffer = growing_->buffer;
  const bool adopts = buffer.is_mapped() && !request_.pin_memory && !request_.shared_memory;
  if (!adopts) out_.host = allocate_staging(out_.shape, out_.dtype, device_, request_);
  char* dst = adopts ? data_ : static_cast<char*>(out_.host.mutable_data_ptr());
  if (out_.dtype != stored) {
    recast(data_, stored, dst, out_.dtype, filled_, scratch_);
  } else if (!adopts && filled_ > 0) {
    std::memcpy(dst, data_, filled_ * size_);
  }
  if (adopts) out_.host = buffer.into_tensor(out_.shape, out_.dtype);
}

}  // namespace tc
