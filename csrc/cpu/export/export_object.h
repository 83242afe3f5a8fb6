// What export() returns: one object with every protocol that fits the tensor.
#pragma once

#include "cpu/device/cuda.h"

#include <ATen/core/Tensor.h>

namespace tc {

struct ExportObject {
  PyObject_HEAD ForeignView
      view;  // on CUDA, its stream is torch's current one at the time of the export
  PyObject* weak_references;
};

inline ForeignView& exported_view(PyObject* self) {
  return reinterpret_cast<ExportObject*>(self)->view;
}

// A borrowed reference.
PyTypeObject* export_type();

// Given a consumer's stream, it is ordered after torch's work, and the memory is held for it.
Ref make_export(const at::Tensor& tensor, LastingStream consumer = {});

// Orders `consumer` after torch's work: on the export's stream, and on the one that is current now.
void order_consumer(const ForeignView& view, Stream consumer);

// The protocols.
Ref export_array_interface(PyObject* self);
Ref export_cuda_array_interface(PyObject* self);
void export_buffer(PyObject* self, Py_buffer* buffer, int flags);
Ref export_dlpack_device(PyObject* self);
Ref export_dlpack(PyObject* self, PyObject* stream, PyObject* max_version, PyObject* dl_device,
                  std::optional<bool> copy);

}  // namespace tc
