// NumPy arrays, and __array__, which gives one.
#include "cpu/classify/classify.h"
#include "cpu/core/error.h"
#include "cpu/core/numpy.h"
#include "cpu/read/readers.h"

#include <c10/core/DefaultDtype.h>

namespace tc {
namespace {

// Set on arrays such as those of broadcast_arrays, which NumPy exports as read-only.
constexpr unsigned kWarnOnWrite = 1u << 31;

void refuse_masked(const Source& source, PyObject* array) {
  const Ref mask = get_attr(array, TC_NAME("mask"));
  if (!PyArray_Check(mask.get()) && !PyArray_IsScalar(mask.get(), Bool)) return;
  const Ref count = call(import_attr("numpy", "count_nonzero").get(), {mask.get()});
  if (!checked(PyObject_IsTrue(count.get()))) return;
  refuse(PyExc_ValueError, "the mask of this ", type_name(source.origin.get()), " hides ",
         PyNumber_AsSsize_t(count.get(), nullptr),
         " element(s), which a tensor cannot express; fill them first with .filled(value)");
}

// Whether nothing but our one reference can reach the array's memory.
bool is_private(PyObject* array) {
  while (Py_REFCNT(array) == 1 && PyArray_CheckExact(array)) {
    if (PyArray_CHKFLAGS(as_ndarray(array), NPY_ARRAY_OWNDATA)) return true;
    array = PyArray_BASE(as_ndarray(array));
    if (!array) return false;
  }
  return Py_REFCNT(array) == 1 && PyBytes_CheckExact(array);
}

Ref call_array_method(const Source& source, PyObject* method, const Request& request) {
  if (request.copy != Copy::Never) return call(method);
  static PyObject* const keywords = PyTuple_Pack(1, TC_NAME("copy"));
  try {
    return call(method, {Py_False}, keywords);
  } catch (const PythonError&) {
    // ValueError is how the protocol says that it would have to copy.
    if (PyErr_ExceptionMatches(PyExc_ValueError)) {
      refuse(PyExc_ValueError, "copy=False, but __array__ of ", type_name(source.origin.get()),
             " must copy: ", SavedError().text());
    }
    swallow_only(PyExc_TypeError);
  }
  return call(method);
}

}  // namespace

void read_ndarray(Source& source, PyObject* object) {
  if (!PyArray_CheckExact(object) && classify(object).masked) refuse_masked(source, object);
  PyArrayObject* array = as_ndarray(object);
  // An empty object array has no items to tell its dtype or its shape.
  if (PyArray_TYPE(array) == NPY_OBJECT && PyArray_SIZE(array) > 0) {
    source.stand_in = checked(PyArray_ToList(array));
    source.form = Form::Sequence;
    source.protocol = "numpy";
    return;
  }
  ForeignView& view = source.view;
  view.dtype = PyArray_TYPE(array) == NPY_OBJECT
                   ? c10::get_default_dtype_as_scalartype()
                   : from_numpy_dtype(PyArray_DESCR(array), source.origin.get());
  view.data = PyArray_BYTES(array);
  view.shape.assign(PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array));
  view.strides.assign(PyArray_STRIDES(array), PyArray_STRIDES(array) + PyArray_NDIM(array));
  view.swapped = PyArray_ISBYTESWAPPED(array);
  view.readonly = !PyArray_ISWRITEABLE(array) || (PyArray_FLAGS(array) & kWarnOnWrite);
  view.owner = Owner(Ref::borrow(object));
  finish_view(source, "numpy");
}

bool read_array_method(Source& source, const Request& request) {
  const Ref method = optional_attr(source.object(), TC_NAME("__array__"));
  if (!method || method.get() == Py_None) return false;
  const Ref array = call_array_method(source, method.get(), request);
  if (!PyArray_Check(array.get())) {
    refuse(PyExc_TypeError, "__array__ of ", type_name(source.origin.get()), " returned ",
           type_name(array.get()), ", but it must return an ndarray");
  }
  source.view.producer_copy = is_private(array.get());
  read_ndarray(source, array.get());
  source.protocol = "__array__";
  return true;
}

}  // namespace tc
