#include "cpu/pad/pad.h"

#include "cpu/compat/modes.h"
#include "cpu/compat/torch_python.h"
#include "cpu/materialize/allocate.h"
#include "cpu/materialize/assemble.h"
#include "cpu/materialize/checked_cast.h"
#include "cpu/materialize/join.h"
#include "cpu/materialize/load.h"
#include "cpu/materialize/materialize.h"
#include "cpu/materialize/padded.h"
#include "cpu/pad/fill_value.h"
#include "cpu/pad/rows.h"
#include "cpu/plan/result.h"
#include "cpu/read/tensor.h"
#include "cpu/scan/runs.h"

#include <c10/core/DefaultDtype.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>

namespace tc {
namespace {

constexpr int64_t kElementsBetweenSignals = 1 << 22;

// All of the layout but its value. Raises if the result cannot be allocated.
PadLayout lay_out(IntArrayRef lengths, IntArrayRef rest, ScalarType dtype, c10::Device device,
                  const PadOptions& options) {
  check_item_dtype(dtype);
  int64_t longest = 0;
  for (const int64_t length : lengths) longest = std::max(longest, length);
  const int64_t steps = longest / options.multiple_of + (longest % options.multiple_of != 0);
  PadLayout layout;
  layout.shape = {static_cast<int64_t>(lengths.size()), 0};
  if (__builtin_mul_overflow(steps, options.multiple_of, &layout.shape[1])) {
    layout.shape[1] = std::numeric_limits<int64_t>::max();
  }
  layout.shape.append(rest.begin(), rest.end());
  if (!size_fits(layout.shape, item_size(dtype))) out_of_memory(layout.shape, dtype);
  if (device.is_cpu()) check_fits_host(layout.shape, dtype);
  if (!device.is_meta()) check_fits_host(IntArrayRef(layout.shape).slice(0, 2), ScalarType::Bool);
  layout.dtype = dtype;
  layout.device = device;
  layout.lengths = lengths;
  layout.left = options.left;
  return layout;
}

int64_t shortest(const PadLayout& layout) {
  const IntArrayRef lengths = layout.lengths;
  return lengths.empty() ? 0 : *std::min_element(lengths.begin(), lengths.end());
}

void choose_value(PadLayout& layout, const PadOptions& options) {
  if (!(options.value && options.checks_unused_value) && shortest(layout) == layout.shape[1])
    return;
  if (!options.value) {
    refuse(PyExc_ValueError, "ragged input: the lengths go from ", shortest(layout), " to ",
           layout.shape[1], ", and there is no pad value for this field", kRemedy,
           "add one to `pad`");
  }
  layout.value = store_fill_value(options.value, layout.dtype, layout.value_bytes, "the pad value");
}

Padded with_mask(at::Tensor values, const PadLayout& layout, const PadOptions& options,
                 const Request& request) {
  return {std::move(values), options.with_mask ? padding_mask(layout, request) : at::Tensor(),
          !options.with_mask && shortest(layout) < layout.shape[1]};
}

// Lists of plain numbers are written without a look at their items beforehand. The first list that
// holds something else is verified, and if that changes the plan, the padding starts again.
class Padder {
 public:
  Padder(PyObject* items, const PadOptions& options, const Request& request)
      : options_(options), request_(request), rows_(items, request) {}

  Padded run() {
    for (;;) {
      if (rows_.need_aten() || !rows_.all_on_host()) verify_all();
      try {
        PadLayout layout = lay_out(rows_.lengths(), rows_.rest(), rows_.dtype(),
                                   target_device(request_, rows_.device()), options_);
        choose_value(layout, options_);
        at::Tensor values = write(layout);
        if (values.defined()) return with_mask(std::move(values), layout, options_, request_);
      } catch (const Refusal& refusal) {
        // A list that has not been looked at may widen the dtype, so that all fits after all.
        if (verified_ || refusal.type == PyExc_MemoryError) throw;
        verify_all();
      }
    }
  }

 private:
  void verify_all() {
    for (size_t i = 0; !verified_ && i < rows_.size(); ++i) rows_.verify(i);
    verified_ = true;
  }

  // Undefined if the layout has turned out to be wrong.
  at::Tensor write(const PadLayout& layout) {
    if (layout.device.is_meta() && !rows_.need_aten()) {
      if (verified_ || request_.dtype)
        return allocate_on(layout.shape, layout.dtype, layout.device);
      verify_all();
      return {};
    }
    if (!rows_.need_aten() && (rows_.all_on_host() || !layout.device.is_cuda())) {
      return write_on_host(layout);
    }
    std::vector<Source> arrays;
    arrays.reserve(rows_.size());
    for (size_t i = 0; i < rows_.size(); ++i) arrays.push_back(rows_.take(i, layout.dtype));
    for (Source& array : arrays) {
      if (array.form == Form::Lazy) load(array);
    }
    // From here on no code of the user's runs.
    for (size_t i = 0; i < arrays.size(); ++i) {
      if (arrays[i].form == Form::Tensor) rows_.check_unchanged(i, arrays[i].object());
    }
    const auto is_cuda_tensor = [](const Source& array) {
      return array.form == Form::Tensor && unwrap_tensor(array.object()).is_cuda();
    };
    if (rows_.need_aten() || (std::ssize(arrays) >= kManyTensors &&
                              std::all_of(arrays.begin(), arrays.end(), is_cuda_tensor))) {
      return pad_through_aten(layout, arrays, request_);
    }
    return lift(pad_on_cuda(layout, arrays, request_));
  }

  at::Tensor write_on_host(const PadLayout& layout) {
    PaddedBuffer buffer(layout, request_);
    const NumberLoop store = number_loop(layout.dtype);
    const KnownTypes known = types_that_fit(layout.dtype);
    const int64_t row_size = count_elements(IntArrayRef(layout.shape).slice(1));
    int64_t written = 0;
    for (size_t i = 0; i < rows_.size(); ++i) {
      if ((written += row_size) > kElementsBetweenSignals) {
        written = 0;
        check_signals();
      }
      if (rows_[i].kind == Row::Numbers) {
        PyObject* list = rows_[i].object.get();
        const int64_t length = layout.lengths[i];
        if (Py_SIZE(list) != length) rows_.changed(i);
        if (rows_[i].given) rows_.check_unchanged(i, rows_[i].given.get());
        if (store(PySequence_Fast_ITEMS(list), length, known, buffer.open(i)) == length) continue;
        rows_.verify(i);
        if (rows_.dtype() != layout.dtype || rows_.need_aten() || !rows_.all_on_host()) {
          verify_all();
          return {};
        }
      }
      write_array(buffer, i, layout.dtype);
    }
    return buffer.finish();
  }

  void write_array(const PaddedBuffer& buffer, size_t index, ScalarType dtype) {
    const BelowModes below;
    Source source = rows_.take(index, dtype);
    const auto put_back = c10::make_scope_exit([&] {
      if (rows_[index].kind == Row::Array) *rows_[index].array = std::move(source);
    });
    rows_.at_row(index, [&] {
      ForeignView& view = source.view;
      if (source.form == Form::Tensor) view_tensor(unwrap_tensor(source.object()), view);
      if (!view.device.is_cpu()) {
        as_view(source);
        view = owning_view(copy_foreign(source, view.dtype, c10::kCPU, {}));
      }
      buffer.write(index, source);
    });
  }

  // The types of Python numbers that would not widen the dtype.
  KnownTypes types_that_fit(ScalarType dtype) const {
    const auto fits = [&](ScalarType own) {
      return request_.dtype || promote(dtype, own) == dtype;
    };
    KnownTypes known;
    known.boolean = &PyBool_Type;
    if (fits(ScalarType::Long)) known.integer = &PyLong_Type;
    if (fits(c10::get_default_dtype_as_scalartype())) known.real = &PyFloat_Type;
    return known;
  }

  const PadOptions& options_;
  const Request& request_;
  Rows rows_;
  bool verified_ = false;
};

}  // namespace

Padded pad_rows(PyObject* items, const PadOptions& options, const Request& request) {
  return Padder(items, options, request).run();
}

Padded pad_lists(ArrowLists& lists, const PadOptions& options, const Request& request) {
  // The values of a chunk without items tell the shape only if no other chunk does.
  const ForeignView* model = &lists.chunks[0].values.view;
  for (const ArrowLists::Chunk& chunk : lists.chunks) {
    const ForeignView& values = chunk.values.view;
    if (values.shape[0] == 0) continue;
    if (model->shape[0] == 0) model = &values;
    const IntArrayRef rest = IntArrayRef(values.shape).slice(1);
    if (rest == IntArrayRef(model->shape).slice(1)) continue;
    refuse(PyExc_ValueError, "ragged input: the lists from row ", chunk.first_row,
           " on have items of shape ", tuple_text(rest), ", but those before of shape ",
           tuple_text(IntArrayRef(model->shape).slice(1)), kRemedy,
           "rows may differ only in their first axis");
  }
  PadLayout layout =
      lay_out(lists.lengths, IntArrayRef(model->shape).slice(1), request.dtype_for(model->dtype),
              target_device(request, c10::kCPU), options);
  choose_value(layout, options);
  if (layout.device.is_meta()) {
    return with_mask(allocate_on(layout.shape, layout.dtype, c10::kMeta), layout, options, request);
  }
  check_cast(lists, layout.dtype);
  PaddedBuffer buffer(layout, request);
  for (ArrowLists::Chunk& chunk : lists.chunks) buffer.write(chunk, lists.starts.data());
  return with_mask(buffer.finish(), layout, options, request);
}

Padded pad_tensor(const at::Tensor& rows, const PadOptions& options, const Request& request) {
  if (rows.layout() != c10::kStrided) {
    refuse(PyExc_TypeError, Path{}, " is a sparse tensor", kRemedy, "call to_dense() first");
  }
  if (rows.dim() < 2) {
    refuse(PyExc_ValueError, Path{}, " has shape ", tuple_text(rows.sizes()),
           ", but a row needs an axis to be padded along", kRemedy, "pass a list of rows");
  }
  if (rows.is_cpu()) check_fits_host(rows.sizes(), rows.scalar_type());
  check_fits_host(rows.size(0), ScalarType::Long);
  const std::vector<int64_t> lengths(rows.size(0), rows.size(1));
  PadLayout layout =
      lay_out(lengths, rows.sizes().slice(2), rows.scalar_type(), rows.device(), options);
  choose_value(layout, options);
  const at::Tensor block = lengths.empty() ? run_aten([&] { return rows.narrow(1, 0, 0); }) : rows;
  return with_mask(pad_block(layout, block, request), layout, options, request);
}

}  // namespace tc
