// No file before this one in its folder, by name, may include numpy.h: they are compiled as one
// unit.
#define TC_DEFINE_NUMPY_API
#include "cpu/compat/numpy.h"

#include "cpu/core/error.h"

#include <array>

namespace tc {
namespace {

// By NumPy's type number, for the built-in numeric types.
std::array<ScalarType, NPY_HALF + 1> scalar_types;
std::array<PyArray_Descr*, static_cast<size_t>(ScalarType::NumOptions)> descriptors{};

PyArray_Descr* make_descriptor(const DType& row) {
  Ref spec;
  try {
    spec = row.kind ? checked(PyUnicode_FromString(row.name)) : import_attr("ml_dtypes", row.name);
  } catch (const PythonError&) {
    if (!PyErr_ExceptionMatches(PyExc_ImportError)) swallow_only(PyExc_AttributeError);
    PyErr_Clear();
    refuse(PyExc_TypeError, "NumPy has no ", row.name, kRemedy,
           "install a recent ml_dtypes, which adds it, or cast the tensor first");
  }
  PyArray_Descr* descr = nullptr;
  if (!PyArray_DescrConverter(spec.get(), &descr)) throw PythonError{};
  return descr;
}

}  // namespace

void init_numpy() {
  checked(_import_array());
  scalar_types.fill(ScalarType::Undefined);
  for (int number = 0; number <= NPY_HALF; ++number) {
    if (!PyTypeNum_ISNUMBER(number)) continue;
    const Ref descr = checked(reinterpret_cast<PyObject*>(PyArray_DescrFromType(number)));
    const long size = PyLong_AsLong(get_attr(descr.get(), TC_NAME("itemsize")).get());
    const char kind = reinterpret_cast<PyArray_Descr*>(descr.get())->kind;
    if (const DType* row = find_dtype_by_kind(kind, size)) scalar_types[number] = row->scalar;
  }
}

const DType* find_ml_dtype(PyArray_Descr* descr) {
  // Several ml_dtypes types share one kind and size, so only the name tells them apart.
  constexpr std::string_view kPrefix = "ml_dtypes.";
  const std::string_view name = descr->typeobj->tp_name;
  const bool theirs = name.substr(0, kPrefix.size()) == kPrefix;
  return theirs ? find_dtype(name.substr(kPrefix.size())) : nullptr;
}

ScalarType from_numpy_dtype(PyArray_Descr* descr, PyObject* source) {
  const auto number = static_cast<size_t>(descr->type_num);
  if (number < scalar_types.size() && scalar_types[number] != ScalarType::Undefined) {
    return scalar_types[number];
  }
  if (const DType* row = find_ml_dtype(descr)) return row->scalar;
  refuse(PyExc_TypeError, "this ", type_name(source), " has ",
         brief_repr(reinterpret_cast<PyObject*>(descr)), ", which torch lacks", kRemedy,
         PyDataType_HASFIELDS(descr) ? "convert its fields one by one"
                                     : "cast it to a numeric dtype with astype() first");
}

PyArray_Descr* to_numpy_dtype(ScalarType scalar) {
  PyArray_Descr*& descr = descriptors[static_cast<size_t>(scalar)];
  if (descr) return descr;
  const DType* row = find_dtype(scalar);
  if (!row)
    refuse(PyExc_TypeError, "NumPy has no ", dtype_name(scalar), kRemedy, "cast the tensor first");
  return descr = make_descriptor(*row);
}

}  // namespace tc
