#include "cpu/read/arrow/column.h"

#include "cpu/copy/fit.h"
#include "cpu/core/error.h"

#include <charconv>

namespace tc {
namespace {

int64_t count_nulls(Validity validity, int64_t length) {
  int64_t nulls = 0, i = 0;
  for (; i < length && (validity.first + i) % 8 != 0; ++i) nulls += validity.is_null(i);
  for (; i + 64 <= length; i += 64) {
    const auto word = load_at<uint64_t>(validity.bits + (validity.first + i) / 8, 0);
    if (~word) nulls += __builtin_popcountll(~word);
  }
  for (; i < length; ++i) nulls += validity.is_null(i);
  return nulls;
}

// "d:precision,scale", perhaps with ",bits".
std::optional<DecimalFormat> parse_decimal(std::string_view format) {
  int32_t fields[] = {0, 0, 128};
  const char *next = format.data() + 1, *last = format.data() + format.size();
  int count = 0;
  for (; count < 3 && next != last && (count == 0 || *next == ','); ++count) {
    const auto [end, error] = std::from_chars(next + 1, last, fields[count]);
    if (error != std::errc()) return std::nullopt;
    next = end;
  }
  const int32_t bits = fields[2];
  if (count < 2 || next != last || (bits != 32 && bits != 64 && bits != 128 && bits != 256))
    return std::nullopt;
  return DecimalFormat{bits / 8, fields[1]};
}

struct TimeFormat {
  std::string_view prefix;  // a timestamp's is followed by its zone, and its counts are UTC's
  ScalarType stored;
  int64_t nanoseconds;
};

const TimeFormat* find_time_format(std::string_view format) {
  constexpr ScalarType k32 = ScalarType::Int, k64 = ScalarType::Long;
  constexpr int64_t kMicro = 1000, kMilli = 1000 * kMicro, kSecond = 1000 * kMilli;
  static constexpr TimeFormat kFormats[] = {{"tdD", k32, 86400 * kSecond}, {"tdm", k64, kMilli},
                                            {"tts", k32, kSecond},         {"ttm", k32, kMilli},
                                            {"ttu", k64, kMicro},          {"ttn", k64, 1},
                                            {"tss:", k64, kSecond},        {"tsm:", k64, kMilli},
                                            {"tsu:", k64, kMicro},         {"tsn:", k64, 1},
                                            {"tDs", k64, kSecond},         {"tDm", k64, kMilli},
                                            {"tDu", k64, kMicro},          {"tDn", k64, 1}};
  for (const TimeFormat& row : kFormats) {
    if (format.substr(0, row.prefix.size()) == row.prefix) return &row;
  }
  return nullptr;
}

Block packed_block(ScalarType dtype, int64_t length) {
  Block block;
  block.view.dtype = dtype;
  block.view.shape.push_back(length);
  block.view.strides.push_back(item_size(dtype));
  return block;
}

}  // namespace

ScalarType primitive_dtype(std::string_view format) {
  constexpr std::string_view kLetters = "gflibcCsSILe";
  using S = ScalarType;
  constexpr S kTypes[] = {S::Double, S::Float, S::Long,   S::Int,    S::Bool,   S::Char,
                          S::Byte,   S::Short, S::UInt16, S::UInt32, S::UInt64, S::Half};
  for (size_t i = 0; format.size() == 1 && i < kLetters.size(); ++i) {
    if (kLetters[i] == format[0]) return kTypes[i];
  }
  return S::Undefined;
}

int64_t value_bits(std::string_view format) {
  if (format == "b") return 1;
  if (format == "_pli128" || format == "_plu128") return 128;
  if (format.starts_with("d:")) return parse_decimal(format).value_or(DecimalFormat{0}).bytes * 8;
  const TimeFormat* time = find_time_format(format);
  const ScalarType dtype = time ? time->stored : primitive_dtype(format);
  return dtype == ScalarType::Undefined ? 0 : item_size(dtype) * 8;
}

std::string ArrowColumn::what() const {
  if (!origin_) return what_;
  return (name_ ? text("column '", name_, "' of this ") : "this ") + type_name(origin_);
}

void ArrowColumn::malformed(const char* fault) const {
  refuse(PyExc_ValueError, "the Arrow data of ", what(), " is malformed: ", fault);
}

void ArrowColumn::refuse_nulls() const {
  if (nulls_ == 0) return;
  refuse(PyExc_ValueError, what(), " has ", nulls_,
         " null(s), which a tensor cannot express; fill them first with fill_null(value)");
}

void ArrowColumn::refuse_type(std::string_view format) const {
  const char* holds = "values that are no numbers";
  const char* way_out = "cast it to numbers";
  if (format == "u" || format == "U" || format == "vu") {
    holds = "text";
    way_out = "encode it as numbers";
  } else if (format == "+s") {
    holds = "records";
    way_out = "give each field a column";
  } else if (find_time_format(format)) {
    holds = "dates or times";
    way_out = options_.by_column ? "pass time_unit=, such as 's'"
              : name_ ? "cast it to numbers, use columns() with time_unit="
                      : "cast it to numbers, put it in a table for columns() with time_unit=";
  } else if (format.substr(0, 2) == "d:") {
    holds = "decimals";
    way_out = "pass a dtype to convert them to";
  }
  refuse(PyExc_TypeError, what(), " holds ", holds, " (Arrow format '", format, "'); ", way_out,
         ", or leave it out", options_.by_column ? " of names=" : "");
}

Validity ArrowColumn::enter_nullable(const ArrowArray* chunk, int64_t start, int64_t length,
                                     int64_t buffers, int64_t children) {
  if (!chunk) return {};
  constexpr int64_t kLongest = int64_t{1} << 56;  // so that no byte offset overflows
  if (chunk->length < 0 || chunk->length > kLongest) malformed("its length is out of range");
  if (chunk->offset < 0 || chunk->offset > kLongest) malformed("its offset is out of range");
  if (start < 0 || length < 0 || length > chunk->length - start) {
    malformed("a child is shorter than its parent needs");
  }
  if (chunk->n_buffers != buffers || (buffers > 0 && !chunk->buffers))
    malformed("n_buffers does not fit its format");
  if (chunk->n_children != children || (children > 0 && !chunk->children)) {
    malformed("n_children does not fit its schema");
  }
  for (int64_t i = 0; i < children; ++i) {
    if (!chunk->children[i]) malformed("a child is missing");
  }
  for (int64_t i = 1; i < buffers && length > 0; ++i) {
    if (!chunk->buffers[i]) malformed("its data buffer is missing");
  }
  const Validity validity{buffers > 0 ? static_cast<const uint8_t*>(chunk->buffers[0]) : nullptr,
                          chunk->offset + start};
  if (chunk->null_count > 0 && !validity.bits) malformed("it has nulls but no validity bitmap");
  const int64_t found = chunk->null_count != 0 && validity.bits ? count_nulls(validity, length) : 0;
  nulls_ += found;
  return found > 0 ? validity : Validity();
}

void ArrowColumn::enter(const ArrowArray* chunk, int64_t start, int64_t length, int64_t buffers,
                        int64_t children) {
  enter_nullable(chunk, start, length, buffers, children);
}

Block ArrowColumn::encode(Encoding::Kind kind, Block values, int64_t length) const {
  Block block;
  ForeignView& view = block.view;
  view.dtype = values.view.dtype;
  view.nonzero_is_true = values.view.nonzero_is_true;
  view.strides = values.view.strides;
  view.shape = values.view.shape;
  view.shape[0] = length;
  if (!size_fits(view.shape, item_size(view.dtype))) malformed("its size overflows");
  block.encoding.reset(new Encoding{{kind, count_elements(view.shape)}});
  block.encoding->width = block.encoding->step = count_elements(IntArrayRef(view.shape).slice(1));
  block.encoding->values = std::move(values);
  return block;
}

void ArrowColumn::cover_nulls(Block& block, Validity validity) const {
  if (!validity.bits) return;
  const int64_t length = block.view.shape[0];
  block = encode(Encoding::Filled, std::move(block), length);
  block.encoding->validity = validity;
}

Block ArrowColumn::read_numbers(const Rows& rows, ScalarType dtype, Validity& validity) {
  validity = enter_nullable(rows.chunk, rows.start, rows.length, 2, 0);
  Block block = packed_block(dtype, rows.length);
  if (rows.length == 0) return block;
  const char* values = static_cast<const char*>(rows.chunk->buffers[1]);
  if (dtype == ScalarType::Bool) {
    block.encoding.reset(new Encoding{{Encoding::Bits, rows.length, values, rows.first()}});
  } else {
    block.view.data = const_cast<char*>(values) + rows.first() * block.view.strides[0];
  }
  return block;
}

Block ArrowColumn::read_decimals(const Rows& rows, DecimalFormat format, bool integers,
                                 Validity& validity) {
  if (!integers && !options_.dtype && !options_.by_column) refuse_type(rows.schema.format);
  ScalarType wanted = options_.dtype.value_or(integers ? ScalarType::Long : ScalarType::Double);
  // An integer has to lie in the range of a narrow float, and is checked as it is cast to that.
  if (integers && !c10::isIntegralType(wanted, true) && find_dtype(wanted) &&
      !Fit(ScalarType::Long, wanted).always())
    wanted = ScalarType::Long;
  // An integer would lose digits on the way through a double.
  const bool exact = c10::isIntegralType(wanted, false);
  validity = enter_nullable(rows.chunk, rows.start, rows.length, 2, 0);
  Block block = packed_block(exact ? wanted : ScalarType::Double, rows.length);
  if (rows.length == 0) return block;
  const char* data = static_cast<const char*>(rows.chunk->buffers[1]) + rows.first() * format.bytes;
  for (int64_t i = 0; exact && i < rows.length; ++i) {
    const char* value = data + i * format.bytes;
    if (uint64_t bits; validity.is_null(i) || decimal_as_integer(value, format, wanted, bits))
      continue;
    refuse(PyExc_OverflowError, what(), " holds ", decimal_as_double(value, format), ", which ",
           dtype_name(wanted), " cannot hold", Remedy::WiderDtype,
           options_.by_column ? "cast it to floats first, or to uint64 if that holds all of it"
                              : "pass a wider dtype");
  }
  // Databases give ids as decimals without a fraction.
  const bool keeps_digits = !integers && !options_.dtype && format.scale == 0;
  for (int64_t i = 0; keeps_digits && i < rows.length; ++i) {
    if (validity.is_null(i) || is_exact_as_double(data + i * format.bytes, format)) continue;
    refuse(PyExc_ValueError, what(),
           " holds whole numbers that torch.float64 would round; cast it ",
           "to int64 or uint64, or to floats to have them rounded");
  }
  block.encoding.reset(new Encoding{{Encoding::Decimals, rows.length, data}});
  block.encoding->decimal = format;
  return block;
}

Block ArrowColumn::read_times(const Rows& rows, ScalarType stored, int64_t unit,
                              Validity& validity) {
  const int64_t wanted = options_.time_unit;
  Block counts = read_numbers(rows, stored, validity);
  if (stored == ScalarType::Long && unit == wanted) return counts;
  const int64_t multiplier = std::max<int64_t>(unit / wanted, 1);
  const Indices values{counts.view.data, stored};
  for (int64_t i = 0, product; multiplier > 1 && i < rows.length; ++i) {
    if (!__builtin_mul_overflow(values[i], multiplier, &product) || validity.is_null(i)) continue;
    refuse(PyExc_OverflowError, what(),
           " holds a time that int64 cannot count in this unit; pass a coarser time_unit");
  }
  Block block = packed_block(ScalarType::Long, rows.length);
  block.encoding.reset(new Encoding{{Encoding::Times, rows.length}});
  block.encoding->multiplier = multiplier;
  block.encoding->divisor = std::max<int64_t>(wanted / unit, 1);
  block.encoding->values = std::move(counts);
  return block;
}

Block ArrowColumn::read_scalars(const Rows& rows) {
  const std::string_view format = rows.schema.format;
  Validity validity;
  Block block = [&] {
    if (const ScalarType dtype = primitive_dtype(format); dtype != ScalarType::Undefined)
      return read_numbers(rows, dtype, validity);
    if (format == "n") {
      if (rows.length < 0 || __builtin_add_overflow(nulls_, rows.length, &nulls_))
        malformed("its length is out of range");
      return encode(Encoding::Nulls, packed_block(ScalarType::Double, 0), rows.length);
    }
    if (format.substr(0, 2) == "d:") {
      const std::optional<DecimalFormat> decimal = parse_decimal(format);
      if (!decimal) malformed("its decimal format has no scale, or an unknown width");
      return read_decimals(rows, *decimal, false, validity);
    }
    // These two are polars' own.
    if (format == "_pli128" || format == "_plu128")
      return read_decimals(rows, {16, 0, format[3] == 'i'}, true, validity);
    const TimeFormat* time = find_time_format(format);
    if (!time || options_.time_unit == 0) refuse_type(format);
    return read_times(rows, time->stored, time->nanoseconds, validity);
  }();
  cover_nulls(block, validity);
  return block;
}

Block ArrowColumn::read_storage(const Rows& rows) {
  if (rows.schema.dictionary) return read_dictionary(rows);
  if (rows.schema.format[0] != '+') return read_scalars(rows);
  const std::string_view format = rows.schema.format;
  if (format.substr(0, 3) == "+w:") return read_fixed_list(rows);
  if (format == "+l" || format == "+L" || format == "+vl" || format == "+vL")
    return read_list(rows);
  if (format == "+r") return read_runs(rows);
  refuse_type(format);
}

Block ArrowColumn::read(const ArrowSchema& schema, const ArrowArray* chunk, int64_t start,
                        int64_t length, int depth) {
  if (!schema.format) malformed("its format is missing");
  if (depth >= kMaxDims - 1) malformed("it is nested too deeply");
  const Rows rows{schema, chunk, start, length, depth};
  const std::string_view extension = metadata_value(schema.metadata, "ARROW:extension:name");
  return extension.empty() ? read_storage(rows) : read_extension(rows, extension);
}

}  // namespace tc
