// The object that export() returns, as far as the readers need it to take one back.
#pragma once

#include "cpu/core/view.h"

namespace tc {

struct ExportObject {
  PyObject header;
  ForeignView view;  // on CUDA, its stream is torch's current one at the time of the export
  PyObject* weak_references;

  static inline PyTypeObject* type = nullptr;  // set as the module loads
};

inline ForeignView& exported_view(PyObject* self) {
  return reinterpret_cast<ExportObject*>(self)->view;
}

}  // namespace tc
