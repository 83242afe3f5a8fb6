// What export() returns: one object with every protocol that fits the tensor.
#pragma once

#include "cpu/core/export_layout.h"
#include "cpu/device/cuda.h"

#include <ATen/core/Tensor.h>

namespace tc {

// A `consumer` stream is made to wait for torch's work, and the memory is held for that stream.
Ref make_export(const at::Tensor& tensor, LastingStream consumer = {});

// Orders `consumer` after torch's work: on the export's stream, and on the one that is current now.
void order_consumer(const ForeignView& view, Stream consumer);

// Adds a stream to the hold, with the object that keeps its handle valid if a library has one.
void hold_for_stream(Hold& hold, Stream stream, DeviceIndex device);

// Holds the memory for a consumer that names no stream: for torch's streams, CuPy's current one
// and all blocking ones.
void hold_for_unknown_consumer(const ForeignView& view, Hold& hold);

// Notes a consumer's stream in an export of lend(), which waits for those streams on exit. For
// kNoStream it notes every library's current stream. A named stream that is current in no library
// is left out, since nothing would keep its handle valid.
void note_consumer(PyObject* self, Stream named);

// The protocols.
Ref export_array_interface(PyObject* self);
Ref export_cuda_array_interface(PyObject* self);
void export_buffer(PyObject* self, Py_buffer* buffer, int flags);
Ref export_bytes(PyObject* self);
void check_arrow_fits(const ForeignView& view);  // raises AttributeError
Ref export_arrow_array(PyObject* self);          // for a view that fits
Ref export_capsule(Ref self);                    // for the consumer that make_export() was given
Ref export_dlpack_device(PyObject* self);
Ref export_dlpack(PyObject* self, PyObject* stream, PyObject* max_version, PyObject* dl_device,
                  std::optional<bool> copy);

}  // namespace tc
