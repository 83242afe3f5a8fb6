#include "cpu/read/interface_dict.h"

#include "cpu/compat/numpy.h"
#include "cpu/device/driver_probe.h"
#include "cpu/read/readers.h"

#include <charconv>

namespace tc {
namespace {

Ref find(PyObject* dict, PyObject* key) {
  PyObject* value = PyDict_GetItemWithError(dict, key);
  if (!value && PyErr_Occurred()) throw PythonError{};
  return Ref::borrow(value);
}

c10::SmallVector<PyObject*, 3> missing_keys(PyObject* dict) {
  c10::SmallVector<PyObject*, 3> missing;
  for (PyObject* key : {TC_NAME("shape"), TC_NAME("typestr"), TC_NAME("data")}) {
    if (!find(dict, key)) missing.push_back(key);
  }
  return missing;
}

void refuse_missing_keys(PyObject* dict) {
  std::string names;
  for (PyObject* key : missing_keys(dict)) names += (names.empty() ? "" : ", ") + brief_repr(key);
  if (names.empty()) return;
  refuse(PyExc_TypeError, "this dict is no array interface: it lacks the key(s) ", names);
}

std::optional<int64_t> as_integer(PyObject* value) {
  if (!PyLong_CheckExact(value) && (!PyIndex_Check(value) || PyBool_Check(value)))
    return std::nullopt;
  int overflow = 0;
  const int64_t result = PyLong_AsLongLongAndOverflow(value, &overflow);
  if (result == -1 && PyErr_Occurred()) throw PythonError{};
  return overflow ? std::nullopt : std::optional(result);
}

// A type string cannot name ml_dtypes' types: bfloat16 is '<V2'. Returns the type of the array's
// `dtype` attribute if that has this type string, and else null.
const DType* dtype_behind_typestr(PyObject* array, PyObject* typestr) {
  const Ref dtype = optional_attr(array, TC_NAME("dtype"));
  if (!dtype || !PyArray_DescrCheck(dtype.get())) return nullptr;
  const Ref own = get_attr(dtype.get(), TC_NAME("str"));
  if (!checked(PyObject_RichCompareBool(own.get(), typestr, Py_EQ))) return nullptr;
  return find_ml_dtype(reinterpret_cast<PyArray_Descr*>(dtype.get()));
}

}  // namespace

InterfaceDict::InterfaceDict(Source& source, const char* protocol, Ref dict)
    : source_(source), dict_(std::move(dict)) {
  source.protocol = protocol;
  if (Py_IS_TYPE(dict_.get(), &PyDictProxy_Type)) {
    dict_ = call(reinterpret_cast<PyObject*>(&PyDict_Type), {dict_.get()});
  }
  if (!PyDict_Check(dict_.get())) {
    refuse(PyExc_ValueError, protocol, " of ", source.name(), " is ", brief_repr(dict_.get()),
           ", but it must be a dict");
  }
  if (bare()) refuse_missing_keys(dict_.get());
  // The mask and the read-only flag are read first. After a fault in another field the next
  // protocol is tried, which may report neither.
  if (const Ref mask = optional(TC_NAME("mask"))) {
    throw InvalidElements(PyExc_ValueError, field(TC_NAME("mask")), " is ", brief_repr(mask.get()),
                          ", so some elements may be invalid", kRemedy,
                          "fill them and pass the array without a mask");
  }
  const Ref data = find(dict_.get(), TC_NAME("data"));
  if (data && PyTuple_Check(data.get()) && PyTuple_GET_SIZE(data.get()) == 2)
    source.seen_readonly |= PyObject_IsTrue(PyTuple_GET_ITEM(data.get(), 1)) != 0;
  PyErr_Clear();  // read_pointer() reports a flag that has no truth value
}

std::string InterfaceDict::field(PyObject* key) const {
  return text(source_.protocol, "[", brief_repr(key), "] of ", source_.name());
}

Ref InterfaceDict::optional(PyObject* key) const {
  Ref value = find(dict_.get(), key);
  return value.get() == Py_None ? Ref() : std::move(value);
}

Ref InterfaceDict::required(PyObject* key) const {
  Ref value = find(dict_.get(), key);
  if (!value) refuse(PyExc_ValueError, field(key), " is missing, but the protocol requires it");
  return value;
}

int64_t InterfaceDict::integer(PyObject* key, PyObject* value) const {
  const std::optional<int64_t> result = as_integer(value);
  if (!result) malformed(key, value, "but it must be a 64-bit integer");
  return *result;
}

uintptr_t InterfaceDict::address(PyObject* key, PyObject* value) const {
  if (PyIndex_Check(value) && !PyBool_Check(value)) {
    const uint64_t result = PyLong_AsSize_t(checked(PyNumber_Index(value)).get());
    if (!PyErr_Occurred()) return result;
    swallow_only(PyExc_OverflowError);
  }
  refuse(PyExc_ValueError, field(key), " holds ", brief_repr(value),
         ", but an address must be an unsigned 64-bit integer");
}

Dims InterfaceDict::integers(PyObject* key, PyObject* value) const {
  if (!PyTuple_Check(value) && !PyList_Check(value))
    malformed(key, value, "but it must be a tuple");
  // An item's __index__ could change a list.
  const Ref items = PyTuple_Check(value) ? Ref::borrow(value) : checked(PyList_AsTuple(value));
  check_ndim(source_, source_.protocol, PyTuple_GET_SIZE(items.get()));
  Dims result;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items.get()); ++i) {
    const std::optional<int64_t> item = as_integer(PyTuple_GET_ITEM(items.get(), i));
    if (!item) malformed(key, value, "but its items must be 64-bit integers");
    result.push_back(*item);
  }
  return result;
}

void InterfaceDict::read_typestr() const {
  PyObject* key = TC_NAME("typestr");
  const Ref value = required(key);
  std::string_view typestr;
  if (PyUnicode_Check(value.get()) && PyUnicode_IS_ASCII(value.get())) {
    typestr = {static_cast<const char*>(PyUnicode_DATA(value.get())),
               static_cast<size_t>(PyUnicode_GET_LENGTH(value.get()))};
  } else if (PyBytes_Check(value.get())) {
    typestr = {PyBytes_AS_STRING(value.get()), static_cast<size_t>(PyBytes_GET_SIZE(value.get()))};
  }
  const auto take = [&](std::string_view letters) {
    if (typestr.empty() || letters.find(typestr[0]) == letters.npos) return '\0';
    const char letter = typestr[0];
    typestr.remove_prefix(1);
    return letter;
  };
  const char order = take("<>|="), kind = take("biufctmMOSUVT");
  const bool numeric = kind && std::string_view("biufc").find(kind) != std::string_view::npos;
  int64_t size = 0;
  const char* last = typestr.data() + typestr.size();
  const auto [end, error] = std::from_chars(typestr.data(), last, size);
  if (!kind || (numeric && (error != std::errc() || end != last || size <= 0))) {
    malformed(key, value.get(), "but it must be a byte order, a kind and a size, such as '<f4'");
  }
  const DType* row = numeric ? find_dtype_by_kind(kind, size) : nullptr;
  if (!row && !bare()) row = dtype_behind_typestr(source_.object(), value.get());
  if (!row) {
    refuse_dtype(field(key), " is ", brief_repr(value.get()), ", which is no torch dtype", kRemedy,
                 "cast the array to a numeric dtype first");
  }
  source_.view.dtype = row->scalar;
  source_.view.swapped = is_foreign_order(order);
}

void InterfaceDict::read_layout() const {
  ForeignView& view = source_.view;
  view.shape = integers(TC_NAME("shape"), required(TC_NAME("shape")).get());
  if (const Ref strides = optional(TC_NAME("strides"))) {
    view.strides = integers(TC_NAME("strides"), strides.get());
    if (view.strides.size() != view.shape.size()) {
      malformed(TC_NAME("strides"), strides.get(), "but the shape is ", tuple_text(view.shape));
    }
  }
  if (const Ref descr = optional(TC_NAME("descr")); descr && !PyList_Check(descr.get())) {
    malformed(TC_NAME("descr"), descr.get(), "but it must be a list of fields");
  }
  read_typestr();
}

void InterfaceDict::read_pointer(PyObject* pair) const {
  PyObject* key = TC_NAME("data");
  if (!PyTuple_Check(pair) || PyTuple_GET_SIZE(pair) != 2) {
    malformed(key, pair, "but it must be a tuple (pointer, read_only)");
  }
  PyObject *pointer = PyTuple_GET_ITEM(pair, 0), *readonly = PyTuple_GET_ITEM(pair, 1);
  if (!PyNumber_Check(readonly)) malformed(key, pair, "but read_only must be True or False");
  source_.view.data = pointer == Py_None ? nullptr : reinterpret_cast<char*>(address(key, pointer));
  source_.view.readonly = checked(PyObject_IsTrue(readonly));
}

Ref InterfaceDict::memory_owner() const {
  return bare() ? Ref() : checked(PyTuple_Pack(2, source_.object(), dict_.get()));
}

bool is_interface(PyObject* dict) {
  return missing_keys(dict).empty();
}

bool resembles_interface(PyObject* dict) {
  return missing_keys(dict).size() < 3;
}

bool describes_device_memory(PyObject* dict) {
  const Ref data = find(dict, TC_NAME("data"));
  if (!data || !PyTuple_Check(data.get()) || PyTuple_GET_SIZE(data.get()) != 2) return false;
  // Only the CUDA interface has the key 'stream'. For an empty array or pinned memory the pointer
  // cannot tell the two interfaces apart.
  if (find(dict, TC_NAME("stream"))) return true;
  PyObject* pointer = PyTuple_GET_ITEM(data.get(), 0);
  if (!PyIndex_Check(pointer)) return false;
  const uint64_t address = PyLong_AsUnsignedLongLongMask(pointer);
  if (PyErr_Occurred()) throw PythonError{};
  return is_device_memory(reinterpret_cast<const void*>(address));
}

}  // namespace tc
