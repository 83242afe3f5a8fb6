#include "cpu/read/arrow_column.h"

#include "cpu/core/error.h"
#include "cpu/materialize/allocate.h"

#include <charconv>
#include <cstring>

namespace tc {
namespace {

bool bit(const void* bits, int64_t index) {
  return static_cast<const uint8_t*>(bits)[index / 8] >> (index % 8) & 1;
}

template <class T>
T load(const void* base, int64_t index) {
  T value;
  std::memcpy(&value, static_cast<const char*>(base) + index * sizeof(T), sizeof(T));
  return value;
}

// The metadata is a count, then keys and values, each behind its length.
std::string_view metadata_value(const char* metadata, std::string_view key) {
  if (!metadata) return {};
  const auto number = [&] { return std::max(load<int32_t>((metadata += 4) - 4, 0), 0); };
  const auto string = [&] {
    const size_t size = number();
    return std::string_view((metadata += size) - size, size);
  };
  for (int32_t pairs = number(); pairs > 0; --pairs) {
    const std::string_view name = string(), value = string();
    if (name == key) return value;
  }
  return {};
}

const char* describe(std::string_view format) {
  if (format == "u" || format == "U" || format == "vu") return "text";
  if (format == "+s") return "records";
  if (format.substr(0, 1) == "t") return "dates or times";
  if (format.substr(0, 2) == "d:") return "decimals";
  return "values that are no numbers";
}

ScalarType primitive_dtype(std::string_view format) {
  constexpr std::string_view kLetters = "bcCsSiIlLefg";
  using S = ScalarType;
  constexpr S kTypes[] = {S::Bool,   S::Char, S::Byte,   S::Short, S::UInt16, S::Int,
                          S::UInt32, S::Long, S::UInt64, S::Half,  S::Float,  S::Double};
  const size_t index = format.size() == 1 ? kLetters.find(format[0]) : kLetters.npos;
  return index == kLetters.npos ? S::Undefined : kTypes[index];
}

}  // namespace

void allocate_view(ForeignView& view) {
  auto tensor =
      std::make_unique<at::Tensor>(allocate_staging(view.shape, view.dtype, c10::kCPU, {}));
  view.data = static_cast<char*>(tensor->mutable_data_ptr());
  view.strides = c_strides(view.shape, item_size(view.dtype));
  view.owner = Owner::of(std::move(tensor));
  view.producer_copy = true;
}

void ArrowColumn::malformed(const char* fault) const {
  refuse(PyExc_ValueError, "the Arrow data of ", what_, " is malformed: ", fault);
}

void ArrowColumn::refuse_nulls() const {
  if (nulls_ == 0) return;
  refuse(PyExc_ValueError, what_, " has ", nulls_,
         " null(s), which a tensor cannot express; fill them first with fill_null(value)");
}

void ArrowColumn::enter(const arrow::Array* chunk, int64_t start, int64_t length, int64_t buffers,
                        int64_t children) {
  if (!chunk) return;
  constexpr int64_t kLongest = int64_t{1} << 56;  // so that no byte offset overflows
  if (chunk->length < 0 || chunk->length > kLongest) malformed("its length is out of range");
  if (chunk->offset < 0 || chunk->offset > kLongest) malformed("its offset is out of range");
  if (start < 0 || length < 0 || length > chunk->length - start) {
    malformed("a child is shorter than its parent needs");
  }
  if (chunk->n_buffers != buffers || !chunk->buffers)
    malformed("n_buffers does not fit its format");
  if (chunk->n_children != children || (children > 0 && !chunk->children)) {
    malformed("n_children does not fit its schema");
  }
  for (int64_t i = 0; i < children; ++i) {
    if (!chunk->children[i]) malformed("a child is missing");
  }
  if (buffers > 1 && length > 0 && !chunk->buffers[1]) malformed("its data buffer is missing");
  if (chunk->null_count > 0 && !chunk->buffers[0]) malformed("it has nulls but no validity bitmap");
  if (chunk->null_count == 0 || !chunk->buffers[0]) return;
  for (int64_t i = 0; i < length; ++i) nulls_ += !bit(chunk->buffers[0], chunk->offset + start + i);
}

ForeignView ArrowColumn::read_primitive(std::string_view format, const arrow::Array* chunk,
                                        int64_t start, int64_t length) {
  ForeignView view;
  view.shape.push_back(length);
  if (format == "n") {
    nulls_ += length;
    refuse_nulls();
    view.dtype = ScalarType::Double;
    view.strides.push_back(0);
    return view;
  }
  view.dtype = primitive_dtype(format);
  if (view.dtype == ScalarType::Undefined) {
    refuse(PyExc_TypeError, what_, " holds ", describe(format), " (Arrow format '", format,
           "'); cast it to numbers, or leave it out");
  }
  view.strides.push_back(item_size(view.dtype));
  enter(chunk, start, length, 2, 0);
  if (length == 0) return view;
  const char* values = static_cast<const char*>(chunk->buffers[1]);
  const int64_t first = chunk->offset + start;
  if (view.dtype == ScalarType::Bool) {
    allocate_view(view);
    for (int64_t i = 0; i < length; ++i) view.data[i] = bit(values, first + i);
  } else {
    view.data = const_cast<char*>(values) + first * view.strides[0];
  }
  return view;
}

ForeignView ArrowColumn::read_list(const arrow::Schema& schema, const arrow::Array* chunk,
                                   int64_t start, int64_t length, int depth) {
  const std::string_view format = schema.format;
  if (schema.n_children != 1 || !schema.children || !schema.children[0]) {
    malformed("a list needs one child");
  }
  const bool fixed = format[1] == 'w';
  enter(chunk, start, length, fixed ? 1 : 2, 1);
  int64_t width = 0, first = 0, count = 0;
  if (fixed) {
    const char* last = format.data() + format.size();
    const auto [end, error] = std::from_chars(format.data() + 3, last, width);
    if (error != std::errc() || end != last || width < 0) malformed("its list size is no number");
    if (chunk && __builtin_mul_overflow(chunk->offset + start, width, &first)) {
      malformed("its offset overflows");
    }
  } else if (length > 0) {
    refuse_nulls();
    const auto edge = [&](int64_t row) -> int64_t {
      row += chunk->offset + start;
      const int64_t value = format[1] == 'l' ? load<int32_t>(chunk->buffers[1], row)
                                             : load<int64_t>(chunk->buffers[1], row);
      if (value < 0) malformed("a list offset is negative");
      return value;
    };
    first = edge(0);
    width = edge(1) - first;
    for (int64_t row = 1; row < length; ++row) {
      if (edge(row + 1) - edge(row) == width) continue;
      refuse(PyExc_ValueError, "ragged input: list ", row, " of ", what_, " has length ",
             edge(row + 1) - edge(row), ", but list 0 has length ", width);
    }
  }
  if (__builtin_mul_overflow(length, width, &count)) malformed("its list size overflows");
  // The items of a null list are not counted again.
  const int64_t before = nulls_;
  ForeignView view =
      read(*schema.children[0], chunk ? chunk->children[0] : nullptr, first, count, depth + 1);
  if (before > 0) nulls_ = before;
  view.shape[0] = width;
  view.shape.insert(view.shape.begin(), length);
  if (!size_fits(view.shape, item_size(view.dtype))) malformed("its list size overflows");
  view.strides.insert(view.strides.begin(), width * view.strides[0]);
  return view;
}

ForeignView ArrowColumn::read_dictionary(const arrow::Schema& schema, const arrow::Array* chunk,
                                         int64_t start, int64_t length, int depth) {
  const ForeignView codes = read_primitive(schema.format, chunk, start, length);
  if (!c10::isIntegralType(codes.dtype, false)) malformed("its dictionary indices are no integers");
  if (chunk && !chunk->dictionary) malformed("its dictionary is missing");
  const arrow::Array* entries = chunk ? chunk->dictionary : nullptr;
  const ForeignView values =
      read(*schema.dictionary, entries, 0, entries ? entries->length : 0, depth + 1);
  if (values.shape.size() != 1)
    refuse(PyExc_TypeError, what_, " is a dictionary of lists; decode it");
  ForeignView view;
  view.dtype = values.dtype;
  view.shape = codes.shape;
  allocate_view(view);
  // The index of a null may be anything.
  if (nulls_ > 0) return view;
  const int64_t size = item_size(view.dtype);
  visit_dtype(codes.dtype, [&](auto tag) {
    using Code = typename decltype(tag)::type;
    if constexpr (std::is_integral_v<Code>) {
      for (int64_t i = 0; i < length; ++i) {
        const auto code = static_cast<int64_t>(load<Code>(codes.data, i));
        if (code < 0 || code >= values.shape[0]) malformed("a dictionary index is out of range");
        std::memcpy(view.data + i * size, values.data + code * size, size);
      }
    }
  });
  return view;
}

ForeignView ArrowColumn::read_storage(const arrow::Schema& schema, const arrow::Array* chunk,
                                      int64_t start, int64_t length, int depth) {
  if (!schema.format) malformed("its format is missing");
  if (depth >= kMaxDims - 1) malformed("it is nested too deeply");
  const std::string_view format = schema.format;
  if (schema.dictionary) return read_dictionary(schema, chunk, start, length, depth);
  if (format.substr(0, 3) == "+w:" || format == "+l" || format == "+L") {
    return read_list(schema, chunk, start, length, depth);
  }
  return read_primitive(format, chunk, start, length);
}

void ArrowColumn::shape_as_tensor(ForeignView& view, std::string_view description) const {
  const Ref json = checked(PyBytes_FromStringAndSize(description.data(), description.size()));
  const Ref fields = call(import_attr("json", "loads").get(), {json.get()});
  const auto numbers = [&](const char* key) {
    PyObject* list = PyDict_Check(fields.get()) ? PyDict_GetItemString(fields.get(), key) : nullptr;
    Dims values;
    for (Py_ssize_t i = 0; list && PyList_Check(list) && i < PyList_GET_SIZE(list); ++i) {
      values.push_back(PyLong_AsLongLong(PyList_GET_ITEM(list, i)));
      PyErr_Clear();
      if (values.back() < 0) malformed("its tensor shape or permutation holds no size");
    }
    return values;
  };
  const Dims shape = numbers("shape"), permutation = numbers("permutation");
  if (view.shape.size() != 2 || shape.size() >= kMaxDims || !size_fits(shape, view.strides[1]) ||
      count_elements(shape) != view.shape[1]) {
    malformed("its tensor shape does not fit its list size");
  }
  Dims axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) axes.push_back(static_cast<int64_t>(axis));
  if (!permutation.empty() &&
      !std::is_permutation(axes.begin(), axes.end(), permutation.begin(), permutation.end())) {
    malformed("its tensor permutation does not fit its shape");
  }
  const Dims strides = c_strides(shape, view.strides.pop_back_val());
  view.shape.pop_back();
  for (const int64_t axis : permutation.empty() ? axes : permutation) {
    view.shape.push_back(shape[axis]);
    view.strides.push_back(strides[axis]);
  }
}

ForeignView ArrowColumn::read(const arrow::Schema& schema, const arrow::Array* chunk, int64_t start,
                              int64_t length, int depth) {
  const std::string_view extension = metadata_value(schema.metadata, "ARROW:extension:name");
  const bool tensor = extension == "arrow.fixed_shape_tensor", bools = extension == "arrow.bool8";
  if (!extension.empty() && !tensor && !bools) {
    refuse(PyExc_TypeError, what_, " has the Arrow extension type ", extension,
           "; convert its storage if that holds the numbers");
  }
  ForeignView view = read_storage(schema, chunk, start, length, depth);
  if (tensor) shape_as_tensor(view, metadata_value(schema.metadata, "ARROW:extension:metadata"));
  if (bools && view.dtype == ScalarType::Char) {
    view.dtype = ScalarType::Bool;
    view.producer_copy = true;  // any byte but 0 is true, so it needs the copy that makes it 1
  }
  return view;
}

}  // namespace tc
