#include "cpu/export/export_object.h"

#include "cpu/compat/storage_lease.h"
#include "cpu/core/error.h"
#include "cpu/export/exported.h"
#include "cpu/read/tensor.h"

namespace tc {

void hold_for_stream(Hold& hold, Stream stream, DeviceIndex device) {
  hold.add_stream({stream, find_stream_object(stream, device).get()});
}

void order_consumer(const ForeignView& view, Stream consumer) {
  if (!sync_enabled(true)) return;
  Cuda& cuda = *cuda_if_built();
  const DeviceIndex device = view.device.index();
  const Stream current = cuda.current_stream(device);
  cuda.order(device, view.stream, consumer);
  if (current != view.stream) cuda.order(device, current, consumer);
}

Ref make_export(const at::Tensor& tensor, LastingStream consumer) {
  if (tensor.requires_grad()) {
    refuse(PyExc_BufferError, "cannot export this tensor: it requires grad", kRemedy,
           "call detach() first");
  }
  Ref self = checked(PyType_GenericAlloc(ExportObject::type, 0));
  ForeignView& view = *new (&exported_view(self.get())) ForeignView;
  check_exportable(tensor);
  view.owner = lease_as_owner(tensor.storage());
  view_tensor(tensor, view);
  if (!find_exported_dtype(view.dtype)) {
    refuse(PyExc_TypeError, "no protocol has ", dtype_name(view.dtype), kRemedy,
           "view it as uint8 first");
  }
  if (view.device.is_cpu()) return self;

  Cuda& cuda = start_cuda(self.get());
  const DeviceIndex device = view.device.index();
  view.stream = cuda.current_stream(device);
  Owner hold = cuda.hold(device);
  as_hold(hold).keep(std::move(view.owner), view);
  // Later consumers will wait for `view.stream`. If CuPy owns that stream, keep it alive.
  if (Ref stream_object = find_stream_object(view.stream, device))
    as_hold(hold).keep(Owner(std::move(stream_object)));
  view.owner = std::move(hold);
  if (consumer.handle != kNoStream) {
    order_consumer(view, consumer.handle);
    as_hold(view.owner).add_stream(consumer);
  }
  return self;
}

void note_consumer(PyObject* self, Stream named) {
  PyObject* consumers = reinterpret_cast<ExportObject*>(self)->consumers;
  if (!consumers) return;
  const DeviceIndex device = exported_view(self).device.index();
  auto current = library_streams(device);
  current.push_back(cuda_if_built()->current_stream(device));
  for (const Stream stream : current) {
    // lend() always waits for the legacy stream, which also covers the per-thread ones.
    if (stream <= kPerThreadStream || (named != kNoStream && stream != named)) continue;
    const Ref object = find_stream_object(stream, device);
    const Ref handle = checked(PyLong_FromUnsignedLongLong(stream));
    if (!PyDict_SetDefault(consumers, handle.get(), object ? object.get() : Py_None))
      throw PythonError{};
  }
}

void hold_for_unknown_consumer(const ForeignView& view, Hold& hold) {
  hold.add_torch_streams();
  // The consumer may run on the stream that the interface names,
  const DeviceIndex device = view.device.index();
  hold_for_stream(hold, view.stream, device);
  // or on a library's current stream, as CuPy does,
  for (const Stream stream : library_streams(device)) hold_for_stream(hold, stream, device);
  // or on any blocking stream, which is what CuPy and Numba make unless told otherwise.
  hold.add_stream({kLegacyStream});
}

}  // namespace tc
