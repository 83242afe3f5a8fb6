// The buffer protocol.
#include "cpu/compat/numpy.h"
#include "cpu/compat/release_guard.h"
#include "cpu/read/readers.h"

namespace tc {
namespace {

constexpr const char* kBuffer = name_of(Protocol::Buffer);

struct Format {
  std::string_view letters;
  char kind;
  int native_size;
  int standard_size;
};

constexpr Format kFormats[] = {
    {"f", 'f', 4, 4},   {"d", 'f', 8, 8},
    {"e", 'f', 2, 2},   {"B", 'u', 1, 1},
    {"c", 'u', 1, 1},   {"H", 'u', 2, 2},
    {"I", 'u', 4, 4},   {"L", 'u', sizeof(long), 4},
    {"Q", 'u', 8, 8},   {"N", 'u', sizeof(size_t), sizeof(size_t)},
    {"b", 'i', 1, 1},   {"h", 'i', 2, 2},
    {"i", 'i', 4, 4},   {"l", 'i', sizeof(long), 4},
    {"q", 'i', 8, 8},   {"n", 'i', sizeof(size_t), sizeof(size_t)},
    {"?", 'b', 1, 1},   {"Zf", 'c', 8, 8},
    {"F", 'c', 8, 8},   {"Zd", 'c', 16, 16},
    {"D", 'c', 16, 16},
};

void parse_format(Source& source, const Py_buffer& buffer) {
  const std::string_view format = buffer.format ? buffer.format : "B";
  std::string_view letters = format;
  char order = '@';
  if (!letters.empty() && std::string_view("@=<>!^").find(letters[0]) != letters.npos) {
    order = letters[0];
    letters.remove_prefix(1);
  }
  if (!letters.empty() && letters[0] == '1') letters.remove_prefix(1);
  for (const Format& row : kFormats) {
    if (row.letters != letters) continue;
    // ctypes writes "<l" for the native long, so the item size decides between the two.
    const bool standard = order != '@' && order != '^' && buffer.itemsize == row.standard_size;
    if (!standard && buffer.itemsize != row.native_size) {
      refuse_malformed(source, kBuffer, "has format '", format, "' but an itemsize of ",
                       buffer.itemsize);
    }
    source.view.dtype = find_dtype_by_kind(row.kind, buffer.itemsize)->scalar;
    source.view.swapped = is_foreign_order(order);
    return;
  }
  refuse_dtype("the buffer of ", source.name(), " has format '", format,
               "', which is no torch dtype", kRemedy, "use frombuffer() to read its bytes as one");
}

void adopt(ForeignView& view, std::unique_ptr<AcquiredBuffer> held) {
  view.readonly = held->buffer.readonly;
  view.holder = beneath(held->buffer);
  view.reinterpreted = view.dtype == ScalarType::Bool;
  view.owner = Owner::of(std::move(held));
}

}  // namespace

const char* buffer_format(const DType& dtype) {
  for (const Format& row : kFormats) {
    if (row.kind == dtype.kind && row.native_size == dtype.size) return row.letters.data();
  }
  return nullptr;
}

bool read_buffer(Source& source, const ReadOptions&) {
  auto held = std::make_unique<AcquiredBuffer>(source.object(), PyBUF_RECORDS_RO);
  const Py_buffer& buffer = held->buffer;
  ForeignView& view = source.view;
  // torch has no long double, but the items of such a sequence are Python's floats.
  const bool long_doubles = buffer.format && std::string_view(buffer.format) == "<g";
  if (long_doubles && PySequence_Check(source.object())) return false;
  source.seen_readonly |= buffer.readonly != 0;
  parse_format(source, buffer);
  check_ndim(source, kBuffer, buffer.ndim);
  if (buffer.shape) {
    view.shape.assign(buffer.shape, buffer.shape + buffer.ndim);
  } else if (buffer.ndim == 1) {
    view.shape.push_back(buffer.len / buffer.itemsize);
  } else if (buffer.ndim > 1) {
    refuse_malformed(source, kBuffer, "has several axes but no shape");
  }
  for (int axis = 0; buffer.suboffsets && axis < buffer.ndim; ++axis) {
    if (buffer.suboffsets[axis] >= 0)
      refuse_malformed(source, kBuffer, "has suboffsets; copy it with bytes() first");
  }
  if (buffer.strides) view.strides.assign(buffer.strides, buffer.strides + buffer.ndim);
  view.data = static_cast<char*>(buffer.buf);
  finish_view(source, kBuffer);
  if (count_elements(view.shape) * buffer.itemsize > buffer.len) {
    refuse_malformed(source, kBuffer, "has a shape that exceeds its length");
  }
  adopt(view, std::move(held));
  return true;
}

void read_raw_bytes(Source& source, ScalarType dtype, int64_t count, int64_t offset) {
  PyObject* object = source.object();
  if (!PyObject_CheckBuffer(object)) {
    refuse(PyExc_TypeError, type_name(object), " has no buffer", kRemedy,
           "use as_tensor() for other objects");
  }
  if (c10::isQIntType(dtype)) {
    refuse(PyExc_TypeError, dtype_name(dtype), " needs a scale", kRemedy,
           "read the bytes as integers");
  }
  prepare_host_read(source, object);
  auto held = std::make_unique<AcquiredBuffer>(object, PyBUF_STRIDED_RO);
  const Py_buffer& buffer = held->buffer;
  if (PyArray_Check(object) && PyDataType_REFCHK(PyArray_DESCR(as_ndarray(object)))) {
    refuse(PyExc_TypeError, "the buffer of ", type_name(object),
           " holds Python objects, whose bytes are addresses", kRemedy,
           "use as_tensor() for their values");
  }
  if (!PyBuffer_IsContiguous(&buffer, 'C')) {
    refuse(PyExc_ValueError, "the buffer of ", type_name(object), " is not contiguous", kRemedy,
           "use as_tensor(), or copy it with bytes() first");
  }
  if (offset < 0 || offset > buffer.len) {
    refuse(PyExc_ValueError, "offset ", offset, " is outside the ", buffer.len, " bytes of this ",
           type_name(object));
  }
  const int64_t size = item_size(dtype), available = buffer.len - offset;
  if (count < 0 && available % size != 0) {
    refuse(PyExc_ValueError, "the ", available, " bytes of this ", type_name(object),
           " are no whole number of ", dtype_name(dtype), " elements");
  }
  if (count > available / size) {
    refuse(PyExc_ValueError, "count is ", count, ", but this ", type_name(object), " holds ",
           available / size, " ", dtype_name(dtype), " element(s) from offset ", offset);
  }
  ForeignView& view = source.view;
  view.dtype = dtype;
  view.data = static_cast<char*>(buffer.buf) + offset;
  view.shape.push_back(count < 0 ? available / size : count);
  adopt(view, std::move(held));
  finish_view(source, kBuffer);
}

bool is_untyped_bytes(PyObject* object) {
  if (PyMemoryView_Check(object)) {
    // A released memoryview raises here.
    const Ref exporter = get_attr(object, TC_NAME("obj"));
    const Py_buffer* buffer = PyMemoryView_GET_BUFFER(object);
    return buffer->ndim == 1 && std::string_view(buffer->format) == "B" &&
           is_untyped_bytes(exporter.get());
  }
  if (PyBytes_Check(object) || PyByteArray_Check(object)) return true;
  for (PyTypeObject* type = Py_TYPE(object); type; type = type->tp_base) {
    if (std::string_view(type->tp_name) == "mmap.mmap") return true;
  }
  return false;
}

}  // namespace tc
