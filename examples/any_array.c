// A C extension that sums any array, list or table. It links to neither torch nor tensorconv_ext:
// as_tensor() makes a tensor of float64 on the host, and DLPack's C interface describes that.
#include <Python.h>
// After Python.h, which has to come first.
#include <ATen/dlpack.h>

static PyObject* as_tensor;
static const DLPackExchangeAPI* exchange;

static double sum_from(const DLTensor* array, const double* first, int axis) {
  if (axis == array->ndim) return *first;
  double sum = 0;
  for (int64_t i = 0; i < array->shape[axis]; ++i) {
    sum += sum_from(array, first + i * array->strides[axis], axis + 1);
  }
  return sum;
}

static PyObject* total(PyObject* Py_UNUSED(module), PyObject* data) {
  PyObject* given = PyObject_CallFunction(as_tensor, "OOs", data, &PyFloat_Type, "cpu");
  // DLPack has no word for the lazy negation of a view such as z.conj().imag.
  PyObject* tensor = given ? PyObject_CallMethod(given, "resolve_neg", NULL) : NULL;
  PyObject* result = NULL;
  DLTensor array;  // valid while the tensor lives
  if (tensor && exchange->dltensor_from_py_object_no_sync(tensor, &array) == 0) {
    const char* first = (const char*)array.data + array.byte_offset;
    result = PyFloat_FromDouble(sum_from(&array, (const double*)first, 0));
  }
  Py_XDECREF(tensor);
  Py_XDECREF(given);
  return result;
}

// A new reference to an attribute of `object`, whose own reference is dropped. Null stays null.
static PyObject* step(PyObject* object, const char* name) {
  PyObject* value = object ? PyObject_GetAttrString(object, name) : NULL;
  Py_XDECREF(object);
  return value;
}

PyMODINIT_FUNC PyInit_any_array(void) {
  static PyMethodDef methods[] = {{"total", total, METH_O, "The sum of any array."}, {0}};
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "any_array", .m_methods = methods};
  as_tensor = step(PyImport_ImportModule("tensorconv_ext"), "as_tensor");
  if (!as_tensor) return NULL;
  PyObject* table = step(step(PyImport_ImportModule("torch"), "Tensor"), "__dlpack_c_exchange_api__");
  exchange = table ? PyCapsule_GetPointer(table, "dlpack_exchange_api") : NULL;
  Py_XDECREF(table);
  return exchange ? PyModule_Create(&module) : NULL;
}
