#include "cpu/materialize/round_trip.h"

#include "cpu/compat/cpython.h"
#include "cpu/compat/numpy.h"
#include "cpu/compat/storage_lease.h"
#include "cpu/core/export_layout.h"

namespace tc {
namespace {

void drop_first_export(void* exported) {
  Py_DECREF(static_cast<PyObject*>(exported));
}

// Follows the bases of memoryviews and ndarrays, up to the first that has to stay alive itself.
PyObject* behind_plain_arrays(PyObject* object) {
  while (object) {
    // The attribute `obj` raises for a released memoryview, whose base may be gone.
    if (PyMemoryView_Check(object)) {
      const Ref base = Ref::steal(PyObject_GetAttr(object, TC_NAME("obj")));
      if (!base) PyErr_Clear();
      object = base.get();
    } else if (dies_quietly(object, &PyArray_Type)) {
      object = PyArray_BASE(as_ndarray(object));
    } else {
      break;
    }
  }
  return object;
}

}  // namespace

Owner first_export_as_owner(const Source& source) {
  PyObject* exported = behind_plain_arrays(source.object());
  if (!exported) return {};
  const StorageLease* lease = Py_TYPE(exported) == ExportObject::type
                                  ? static_cast<StorageLease*>(exported_view(exported).owner.get())
                                  : as_lease(exported);
  if (!lease) return {};
  constexpr ReleaseFn kDeleter = with_gil<drop_first_export>;
  if (void* first = context_if_freed_by(lease->memory(), kDeleter))
    exported = static_cast<PyObject*>(first);
  return Owner(Py_NewRef(exported), kDeleter);
}

}  // namespace tc
