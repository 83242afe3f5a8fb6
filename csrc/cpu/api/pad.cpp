// What the package's pad() builds on.
#include "cpu/pad/pad.h"
#include "cpu/api/convert.h"
#include "cpu/api/functions.h"
#include "cpu/core/unaligned.h"
#include "cpu/materialize/load.h"
#include "cpu/plan/result.h"
#include "cpu/scan/object_array.h"

namespace tc {
namespace {

// Arrow's reader advises pad() for lists of different lengths, which is no help from inside pad().
void reading_rows(const char* advice, c10::function_ref<void()> work) {
  try {
    work();
  } catch (Refusal& refusal) {
    if (refusal.remedy == Remedy::Pad) refusal.advice = advice;
    throw;
  }
}

// For host rows that follow each other along the first axis of `values`.
Padded pad_packed(PyObject* values, PyObject* lengths, const PadOptions& options,
                  const Request& request) {
  Source items(values), counts(lengths);
  read(items, {});
  read(counts, {});
  const ForeignView& view = counts.view;
  TORCH_CHECK(items.form == Form::View && items.view.device.is_cpu() && !items.view.shape.empty() &&
              counts.form == Form::View && view.device.is_cpu() && view.shape.size() == 1 &&
              view.dtype == ScalarType::Long && !view.swapped);
  ArrowLists lists;
  int64_t used = 0;
  for (int64_t row = 0; row < view.shape[0]; ++row) {
    const auto length = load_at<int64_t>(view.data + row * view.strides[0], 0);
    TORCH_CHECK_VALUE(length >= 0 && length <= items.view.shape[0] - used,
                      "the rows have more items than their buffer");
    lists.starts.push_back(std::exchange(used, used + length));
    lists.lengths.push_back(length);
  }
  lists.chunks.push_back({{std::move(items.view), nullptr}, 0, lists.lengths.size()});
  return pad_lists(lists, options, request);
}

Padded pad_anything(PyObject* items, const PadOptions& options, const Request& request) {
  Source source(items);
  std::optional<ArrowLists> lists;
  reading_rows("those lists lie inside the rows, which may differ only in their first axis",
               [&] { lists = load_arrow_lists(source, request); });
  if (lists) return pad_lists(*lists, options, request);
  reading_rows("pass pad() one plain column of lists", [&] { read_for_scan(source, request); });
  if (source.form == Form::Sequence || source.form == Form::Iterator) {
    return pad_rows(source.object(), options, request);
  }
  if (source.python_data()) {
    refuse(PyExc_TypeError, "pad() takes a sequence of rows or a column of lists, not ",
           type_name(items));
  }
  if (source.form == Form::Tensor && unwrap_tensor(source.object()).is_nested()) {
    const Ref rows = call(get_attr(source.object(), TC_NAME("unbind")).get());
    return pad_rows(rows.get(), options, request);
  }
  Request unpinned = request;
  unpinned.pin_memory = false;
  return pad_tensor(unwrap_tensor(convert(source, unpinned).get()), options, request);
}

// pad(), with its side as a flag.
TC_FUNCTION(
    pad,
    "pad(items, value, left, multiple_of, dtype=None, device=None, pin_memory=False, lengths=None)",
    Request& request, PyObject* items, PyObject* value, PyObject* left, PyObject* multiple_of,
    PyObject* lengths) {
  PadOptions options;
  options.value = value;
  options.left = *parse_flag(left, "left");
  options.multiple_of = *parse_integer(multiple_of, "multiple_of");
  if (options.multiple_of < 1) {
    refuse(PyExc_ValueError, "multiple_of is ", options.multiple_of, ", but it must be 1 or more");
  }
  if (request.dtype) check_target_dtype(*request.dtype);
  try {
    Padded padded = lengths ? pad_packed(items, lengths, options, request)
                            : pad_anything(items, options, request);
    return pack(std::move(padded.values), std::move(padded.mask));
  } catch (Refusal& refusal) {
    refusal.name_root("items");
    throw;
  }
}

}  // namespace

}  // namespace tc
