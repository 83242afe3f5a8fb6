// The object that export() returns, as far as the readers need it to take one back.
#pragma once

#include "cpu/core/view.h"

namespace tc {

struct ExportObject {
  PyObject header;
  ForeignView view;  // on CUDA, its stream is torch's current one at the time of the export
  // Null, or for lend() a dict from the handle of each consumer's stream to its object or None.
  PyObject* consumers;
  PyObject* weak_references;  // the type expects it last

  static inline PyTypeObject* type = nullptr;  // set as the module loads
};

inline ForeignView& exported_view(PyObject* self) {
  return reinterpret_cast<ExportObject*>(self)->view;
}

}  // namespace tc
