// What the TensorLike mixin cannot say in Python.
//
// torch reads `x[index]` as `x[tuple(index)]` if the index is a short sequence whose items are
// tensors, and it decides so before it looks for __torch_function__. It fetches those items through
// the type's sequence slot, whereas `index[i]` in Python goes through the mapping slot. A class
// written in Python cannot tell the two apart, so the sequence slot is replaced here.
#include "cpu/api/functions.h"
#include "cpu/compat/torch_python.h"
#include "cpu/core/error.h"
#include "cpu/export/exported.h"

namespace tc {
namespace {

// Never a tensor that could be an index. A NumPy scalar keeps the dtype for torch.tensor(object),
// and an error only tells torch's indexing that the object is no tuple.
Ref sequence_item(PyObject* self, Py_ssize_t position) {
  Ref item = checked(PyObject_GetItem(self, checked(PyLong_FromSsize_t(position)).get()));
  if (!is_tensor(item.get())) return item;
  const at::Tensor& tensor = unwrap_tensor(item.get());
  if (!c10::isIntegralType(tensor.scalar_type(), true)) return item;
  if (tensor.dim() != 0) {
    refuse(PyExc_TypeError, "this ", type_name(self), " cannot be read as a nested sequence",
           kRemedy, "convert it with tensorconv_ext.as_tensor()");
  }
  const Ref array = to_numpy(item.get(), true);
  return checked(PyObject_GetItem(array.get(), checked(PyTuple_New(0)).get()));
}

// Keep torch from reading the class's instances as index tuples.
TC_INTERNAL(void, index_as_a_whole, PyObject* object) {
  auto* type = reinterpret_cast<PyTypeObject*>(object);
  // Only a class written in Python has slots of its own.
  if (!PyType_Check(object) || !PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE)) {
    refuse(PyExc_TypeError, "cls must be a subclass of TensorLike, not ", brief_repr(object));
  }
  type->tp_as_sequence->sq_item = [](PyObject* self, Py_ssize_t position) {
    return guarded([&] { return sequence_item(self, position); });
  };
}

}  // namespace

}  // namespace tc
