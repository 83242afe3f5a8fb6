#include "cpu/scan/scanner.h"

#include "cpu/classify/classify.h"
#include "cpu/compat/cpython.h"
#include "cpu/compat/modes.h"
#include "cpu/compat/numpy.h"
#include "cpu/compat/torch_python.h"
#include "cpu/core/host_memory.h"
#include "cpu/device/cuda.h"
#include "cpu/materialize/allocate.h"
#include "cpu/materialize/checked_cast.h"
#include "cpu/materialize/join.h"
#include "cpu/materialize/materialize.h"
#include "cpu/materialize/value_checks.h"
#include "cpu/plan/result.h"
#include "cpu/read/tensor.h"
#include "cpu/scan/pending.h"

#include <c10/core/DefaultDtype.h>

namespace tc {
namespace {

constexpr int64_t kWorkBetweenSignals = 1 << 18;
constexpr int64_t kLargestPlainCopy = 64 << 10;  // elements; more go through the copy engine
constexpr int64_t kShortRow = 64;  // elements; a pass that writes nothing skips longer repeats
constexpr int64_t kFewestForBlocks = 32;  // items

bool holds_tensor(PyObject* sequence) {
  return is_list_or_tuple(sequence) && Py_SIZE(sequence) > 0 &&
         is_tensor(PySequence_Fast_GET_ITEM(sequence, 0));
}

// Whether a real number is a Decimal, a Fraction or the like.
bool is_exact_ratio(PyObject* real) {
  return !PyFloat_Check(real) && !PyArray_IsScalar(real, Generic) &&
         type_defines(Py_TYPE(real), TC_NAME("as_integer_ratio"));
}

// Whether read() makes the same of every instance of the object's type.
bool is_read_by_type_alone(PyObject* object) {
  const TypeInfo info = classify(object);
  return !info.registered && info.possible.empty() && !info.library->adapt && !info.library->unit &&
         info.kind != Kind::Ndarray;
}

// Whether it is a list or a tuple, or of a subclass that has changed neither length nor iteration.
bool has_items_in_place(PyObject* sequence) {
  const PyTypeObject *type = Py_TYPE(sequence),
                     *base = PyList_Check(sequence) ? &PyList_Type : &PyTuple_Type;
  return type == base ||
         ((PyList_Check(sequence) || PyTuple_Check(sequence)) && type->tp_iter == base->tp_iter &&
          type->tp_as_sequence->sq_length == base->tp_as_sequence->sq_length);
}

}  // namespace

Scanner::Scanner(const Request& request, Purpose purpose, Assembly& out, Part* part)
    : request_(request),
      purpose_(purpose),
      out_(out),
      part_(part),
      cursor_(request, purpose),
      device_(target_device(request, c10::kCPU)) {}

void Scanner::run(PyObject* data) {
  if (part_) cursor_.before_user_code = part_->before_user_code;
  out_.shape = cursor_.discover_shape(data);
  start();
  try {
    run_passes(data);
  } catch (const Ragged& first_fault) {
    // Beside numbers, a tensor of one element counts as a number, as in torch.
    if (!cursor_.depth_of_lone_element() || request_.stack_dim) throw;
    out_.shape.resize(*cursor_.depth_of_lone_element());
    try {
      run_passes(data);
    } catch (const Ragged&) {
      throw first_fault;
    }
  }
  finish();
}

void Scanner::start() {
  out_.axis = stack_axis(request_.stack_dim.value_or(0), ndim());
  const bool meta = device_.is_meta();
  if (!meta && !size_fits(out_.shape, 1)) check_fits_host(out_.shape, ScalarType::Byte);
  if (!size_fits(out_.shape, 1)) refuse(PyExc_ValueError, "the data has too many elements");
  skip_numbers_ = meta && request_.dtype;
  if (request_.dtype) adopt_dtype(*request_.dtype);
}

void Scanner::run_passes(PyObject* data) {
  for (int pass = 0; pass < 2; ++pass) {
    writing_ = purpose_ == Purpose::Convert && !device_.is_meta();
    met_number_ = false;  // so that no run allocates while it points into a list
    widened_ = false;
    filled_ = 0;
    data_ = nullptr;
    misfit_.reset();
    checked_.reset();
    out_.host.reset();
    out_.pieces.clear();
    pending_ = 0;
    visit(data, 0);
    if (part_) return;
    if (!request_.dtype && !promotion_.empty() && promotion_.result() == ScalarType::Undefined)
      promotion_.refuse_mix();
    if (!widened_) return;
  }
  changed(0);
}

void Scanner::finish() {
  if (part_) part_->dtypes = promotion_;
  if (misfit_ && !part_) throw *misfit_;
  if (out_.dtype == ScalarType::Undefined)
    out_.dtype = request_.dtype_for(c10::get_default_dtype_as_scalartype());
  check_requires_grad(request_, out_.dtype);
}

void Scanner::adopt_dtype(ScalarType dtype) {
  out_.dtype = dtype;
  size_ = item_size(dtype);
  numbers_ = number_loop(dtype);
  known_.numpy_scalar = nullptr;
  ndarrays_.reset();
  tensors_.reset();
}

void Scanner::note_dtype(ScalarType natural) {
  if (request_.dtype || !promotion_.add(natural)) return;
  if (growing_) return widen_storage();
  if (is_packed(out_.dtype)) promotion_.refuse_mix();
  const ScalarType common = promotion_.result();
  if (common == ScalarType::Undefined || request_.dtype_for(common) == out_.dtype) return;
  if (out_.dtype != ScalarType::Undefined) {
    widened_ = true;
    writing_ = false;
    out_.host.reset();
    data_ = nullptr;
  }
  // Packed tensors among themselves are stacked by ATen, and none of their values is read here.
  if (!is_packed(common) || request_.dtype_for(common) != common) check_item_dtype(common);
  adopt_dtype(request_.dtype_for(common));
}

void Scanner::note_unit(PyObject* unit, size_t depth) {
  if (purpose_ != Purpose::Measure) out_.unit.expect(unit, [&] { return cursor_.position(depth); });
}

Refusal Scanner::misfit(PyObject* object, const Number& number, size_t depth) const {
  PyObject* type = number.kind == Number::Complex    ? PyExc_TypeError
                   : std::isnan(number.value.real()) ? PyExc_ValueError
                                                     : PyExc_OverflowError;
  const bool is_finite = number.kind != Number::Real || std::isfinite(number.value.real());
  return Refusal(type, cursor_.position(depth), " is ", brief_repr(object), ", which ",
                 dtype_name(out_.dtype), " cannot hold",
                 is_finite && !request_.as_index ? Remedy::WiderDtype : kRemedy,
                 request_.as_index ? "leave it out"
                 : is_finite       ? "pass a wider dtype"
                                   : "replace it with a finite number");
}

char* Scanner::first_slot() {
  if (!device_.is_meta() && purpose_ != Purpose::Measure) check_fits_host(out_.shape, out_.dtype);
  if (!writing_) return scratch_;
  if (growing_) {
    grow();
  } else {
    out_.host = allocate_staging(out_.shape, out_.dtype, device_, request_);
    data_ = static_cast<char*>(out_.host.mutable_data_ptr());
  }
  return data_ + filled_ * size_;
}

void Scanner::tick(int64_t work) {
  if ((work_ += work) < kWorkBetweenSignals) return;
  work_ = 0;
  check_signals();
}

void Scanner::before_user_code() {
  if (part_) part_->before_user_code();
  for (; purpose_ == Purpose::Convert && pending_ < out_.pieces.size(); ++pending_) {
    set_aside(out_.pieces[pending_].source, request_);
  }
}

void Scanner::visit(PyObject* node, size_t depth) {
  if (is_list_or_tuple(node)) return visit_sequence(node, depth);
  if ((part_ || pending_ < out_.pieces.size()) && runs_user_code(node)) before_user_code();
  const auto type = reinterpret_cast<PyObject*>(Py_TYPE(node));
  if (is_builtin_number(node) || type == other_number_.get()) {
    note_unit(nullptr, depth);
    return visit_number(node, depth);
  }
  Source source = cursor_.open(node, depth);
  if (request_.bytes_are_text && PyBytes_Check(source.origin.get())) {
    refuse(PyExc_TypeError, "cannot convert ", cursor_.position(depth),
           ", of type bytes: text has no ", "numeric value", kRemedy,
           "make it a list to have it left alone, or an array with np.frombuffer()");
  }
  if (source.python_data() && source.object() == node && is_read_by_type_alone(node)) {
    if (source.form == Form::Number) other_number_ = Ref::borrow(type);
    if (has_items_in_place(node)) known_.row = Ref::borrow(type);
  }
  if (source.form == Form::Sequence) return visit_sequence(source.object(), depth);
  note_unit(source.unit.get(), depth);
  if (source.form == Form::Number) return visit_number(source.object(), depth);
  visit_array(source, depth);
}

void Scanner::visit_sequence(PyObject* sequence, size_t depth) {
  const int64_t length = sequence_length(sequence);
  if (depth == ndim() || length != out_.shape[depth]) ragged(depth, text("has length ", length));
  if (length == 0 && depth + 1 != ndim()) ragged(depth, "has shape (0,)", true);
  if (skip_numbers_ && depth + 1 == ndim() && out_.pieces.empty() && !holds_tensor(sequence)) {
    filled_ += length;
    return;
  }
  if (has_items_in_place(sequence)) return visit_items(sequence, 0, depth + 1);
  if (PyRange_Check(sequence) && depth + 1 == ndim() && visit_range(sequence, length)) return;
  if (length >= kFewestForBlocks && visit_blocks(sequence, depth)) return;
  const Ref iterator = iterate(sequence);
  const bool stored = is_deque(sequence);
  for (int64_t start = 0;;) {
    if (!stored && !PyRange_Check(sequence)) before_user_code();
    const Ref items = take_run(iterator.get(), std::min(kRunLength, length - start + 1), stored);
    const int64_t count = Py_SIZE(items.get());
    if (count == 0 ? start != length : count > length - start) changed(depth);
    if (count == 0) break;
    visit_items(items.get(), start, depth + 1);
    cursor_.forget_conversion(PyList_GET_ITEM(items.get(), count - 1));
    start += count;
  }
}

// False if the sequence gives its items only one by one.
bool Scanner::visit_blocks(PyObject* sequence, size_t depth) {
  PyObject* function = classify(sequence).library->blocks;
  const Ref given = function ? call(function, {sequence}) : Ref();
  if (!given || given.get() == Py_None) return false;
  const Ref blocks = iterate(given.get());
  int64_t start = 0;
  while (const Ref block = next_item(blocks.get())) {
    Source source = cursor_.open(block.get(), depth);
    const int64_t count = sequence_length(block.get());
    if (count > out_.shape[depth] - start) changed(depth);
    if (is_list_or_tuple(source.object())) {
      visit_items(source.object(), start, depth + 1);
    } else if (source.python_data() || array_shape(source).empty() ||
               array_shape(source)[0] != count ||
               array_shape(source).slice(1) != shape_at(depth + 1)) {
      changed(depth);
    } else {
      note_unit(nullptr, depth);
      add_array(source);
    }
    start += count;
    before_user_code();
  }
  if (start != out_.shape[depth]) changed(depth);
  return true;
}

// The items of a list or tuple, which are at `depth` and numbered from `first`.
void Scanner::visit_items(PyObject* items, int64_t first, size_t depth) {
  const int64_t length = Py_SIZE(items);
  const int64_t each = count_elements(shape_at(depth));
  const int64_t most =
      std::clamp<int64_t>(kWorkBetweenSignals / std::max<int64_t>(each, 1), 1, kRunLength);
  Ref previous;
  for (int64_t i = 0; i < length;) {
    PyObject* const* rest = PySequence_Fast_ITEMS(items) + i;
    const int64_t limit = std::min(length - i, most);
    const int64_t done = write_run(rest, limit, depth, each);
    filled_ += done * each;
    i += done;
    if (done < limit) {
      // A pass that writes nothing learns nothing from the same list again.
      if ((!writing_ || each == 0) && out_.pieces.empty() &&
          (rest[done] == previous.get() || was_checked(rest[done], depth, each))) {
        filled_ += each;
      } else {
        previous = Ref::borrow(rest[done]);
        cursor_.path[depth - 1] = first + i;
        visit(previous.get(), depth);
      }
      ++i;
    }
    tick(done * each + 16);
    if (Py_SIZE(items) != length) changed(depth - 1);
  }
}

// Lists that hold each other many times over can stand for more items than any walk could visit.
bool Scanner::was_checked(PyObject* item, size_t depth, int64_t each) {
  constexpr int64_t kWorthKeeping = 1 << 12;  // elements
  const bool is_long = each == 0 ? depth + 1 < ndim() : each >= kWorthKeeping;
  // An iterator may refill a list.
  if (!is_long || growing_ || !is_list_or_tuple(item)) return false;
  if (!checked_) checked_.emplace();
  const auto [entry, is_new] = checked_->try_emplace(item, Ref::borrow(item), depth);
  return !is_new && entry->second.second == depth;
}

int64_t Scanner::write_run(PyObject* const* items, int64_t count, size_t depth, int64_t each) {
  if ((!met_number_ && !data_) || out_.unit.get()) return 0;
  if (depth == ndim()) {
    if (const int64_t done = numbers_(items, count, known_, slot())) return done;
  }
  if (each == 0 || each > (data_ ? kLargestPlainCopy : kShortRow)) return 0;
  if (!data_) count = std::min(count, kRunLength / each);
  if (PyList_Check(*items) || PyTuple_Check(*items)) {
    if (depth == ndim() || !met_number_) return 0;
    return store_rows(items, count, shape_at(depth), numbers_, known_, each * size_, slot());
  }
  if (cursor_.has_frozen_columns()) return 0;
  auto& alike = PyArray_CheckExact(*items) ? ndarrays_ : tensors_;
  const int64_t done = alike && data_ ? alike->write(items, count, shape_at(depth), slot()) : 0;
  if (growing_) note_array_elements(done * each);
  return done;
}

void Scanner::visit_number(PyObject* object, size_t depth) {
  if (depth != ndim()) ragged(depth, "is a number");
  Number number = cursor_.at_node(depth, [&] { return read_number(object, request_.dtype); });
  if (request_.decimals_are_double && number.kind == Number::Real && is_exact_ratio(object))
    number.natural = ScalarType::Double;
  note_dtype(number.natural);
  met_number_ = true;
  bool fits = store_number(number, out_.dtype, slot());
  if (growing_ && !request_.dtype && !request_.as_index) {
    const bool integer = number.kind < Number::Real;
    growing_->met_integer |= integer && number.natural != ScalarType::Bool;
    growing_->met_huge |= number.kind == Number::Huge;
    if (!fits && !growing_->if_kept) growing_->if_kept = misfit(object, number, depth);
    if (!fits || (!integer && !PyArray_IsScalar(object, Generic))) {
      growing_->needs_doubles = true;
      widen_storage();
      fits = store_number(number, out_.dtype, slot());
    }
  }
  // Without a requested dtype, a later item may yet widen it.
  if (!fits && !misfit_) misfit_ = misfit(object, number, depth);
  if (!fits && (request_.dtype || growing_)) throw *misfit_;
  ++filled_;
  known_.note_number(object, number.natural, out_.dtype);
}

// False if its values are too large to compute here, or do not all fit.
bool Scanner::visit_range(PyObject* range, int64_t length) {
  if (length < 2 || out_.unit.get()) return false;
  int64_t ends[2];
  for (int i = 0; i < 2; ++i) {
    const Number end = read_number(checked(PySequence_GetItem(range, -i)).get(), std::nullopt);
    note_dtype(end.natural);
    if (std::abs(end.value.real()) >= 0x1p53 || !store_number(end, out_.dtype, scratch_))
      return false;
    ends[i] = end.integer;
  }
  note_unit(nullptr, 0);
  if (growing_) growing_->met_integer = true;
  slot();
  if (!writing_) return filled_ += length, true;
  const int64_t step = (ends[1] - ends[0]) / (length - 1);
  const Caster cast(ScalarType::Long, out_.dtype);
  const bool direct = out_.dtype == ScalarType::Long;
  for (int64_t start = 0; start < length; start += kRunLength) {
    const int64_t count = std::min(kRunLength, length - start);
    auto* values = reinterpret_cast<int64_t*>(direct ? slot() : scratch_);
    for (int64_t i = 0, next = ends[0] + start * step; i < count; ++i, next += step)
      values[i] = next;
    if (!direct) cast(scratch_, slot(), count);
    filled_ += count;
    tick(count);
  }
  return true;
}

void Scanner::visit_array(Source& source, size_t depth) {
  const bool as_number = depth == ndim() && !request_.stack_dim && is_lone_element(source);
  if (array_shape(source) != shape_at(depth) && !as_number)
    ragged(depth, "has shape " + tuple_text(array_shape(source)), true);
  if (request_.as_index && purpose_ == Purpose::Convert)
    cursor_.at_node(depth, [&] { check_indices(source, request_); });
  add_array(source);
}

void Scanner::add_array(Source& source) {
  ForeignView& view = source.view;
  const int64_t count = count_elements(array_shape(source));
  bool through_aten = false;
  if (source.form == Form::Tensor) {
    const at::Tensor& tensor = unwrap_tensor(source.object());
    through_aten = !is_plain(tensor) || mode_active() || !find_dtype(tensor.scalar_type()) ||
                   (request_.keep_history && has_gradients(tensor)) ||
                   (tensor.is_cuda() && !cuda_if_built());
    // Also for ATen, which would read past the end of a storage that has shrunk.
    if (is_plain(tensor) && !mode_active()) view_tensor(tensor, view);
    view.shape.assign(tensor.sizes().begin(), tensor.sizes().end());
    view.dtype = tensor.scalar_type();
    view.device = tensor.device();
  }
  if (request_.dtype && is_packed(view.dtype)) check_item_dtype(view.dtype);
  note_dtype(view.dtype);
  if (growing_) note_array_elements(count);
  // Whether a column's integers would be rounded depends on the final dtype.
  const bool needs_final_dtype = source.checked && !request_.dtype && !request_.as_index &&
                                 c10::isIntegralType(view.dtype, false) &&
                                 (growing_ || !c10::isIntegralType(out_.dtype, true));
  if (through_aten || needs_final_dtype || !view.device.is_cpu() || (out_.axis != 0 && !growing_)) {
    add_piece(source, through_aten);
  } else if (char* dst = slot(); writing_) {
    wait_for_downloads(source, device_, request_.sync);
    write_values(source, dst, out_.dtype, c_strides(view.shape, size_));
    // Indices have to be checked one array at a time.
    if (AlikeArrays::can_start_with(source) &&
        !(request_.as_index && may_be_no_index(view.dtype))) {
      auto& alike = source.form == Form::Tensor ? tensors_ : ndarrays_;
      alike.emplace(source, out_.dtype, request_.keep_history);
    }
  } else if (purpose_ == Purpose::Check && !part_ && request_.dtype && !device_.is_meta()) {
    check_cast(source, out_.dtype);
  }
  filled_ += count;
  tick(count);
}

void Scanner::add_piece(Source& source, bool through_aten) {
  if (out_.pieces.empty() && purpose_ != Purpose::Measure) {
    if (device_.is_cpu() && (request_.device || source.view.device.is_cpu()) && !mode_active())
      check_fits_host(out_.shape, out_.dtype);
    // Wherever the result goes, each piece takes memory here.
    const int64_t each = count_elements(array_shape(source));
    if (each > 0 && count_elements(out_.shape) / each > host_memory() / int64_t{sizeof(Piece)})
      out_of_memory(out_.shape, out_.dtype);
  }
  out_.through_aten |= through_aten;
  if (purpose_ == Purpose::Measure) return;
  if (growing_) {
    // The iterator may refill, resize or free its item at the next step.
    set_aside(source, request_);
    source.origin = Ref::borrow(source.object());
  }
  out_.pieces.push_back({filled_, std::move(source)});
}

void Scanner::ragged(size_t depth, const std::string& found, bool whole_shape) const {
  const std::string expected = depth == ndim() ? "is a number"
                               : whole_shape   ? "has shape " + tuple_text(shape_at(depth))
                                               : text("has length ", out_.shape[depth]);
  const Path here = cursor_.position(depth), first{Dims(depth, 0)};
  if (here.indices == first.indices) changed(depth);
  throw Ragged(PyExc_ValueError, "ragged input: ", here, " ", found, ", but ", first, " ", expected,
               Remedy::Pad);
}

void Scanner::changed(size_t depth) const {
  refuse(PyExc_ValueError, cursor_.position(depth),
         " changed while it was being converted, or has not as many items as its len()");
}

}  // namespace tc
