#include "cpu/read/device_producer.h"

#include "cpu/compat/storage_lease.h"
#include "cpu/core/error.h"
#include "cpu/core/export_layout.h"

namespace tc {

bool read_own_export(Source& source, const char* protocol) {
  if (Py_TYPE(source.object()) != ExportObject::type) return false;
  const ForeignView& exported = exported_view(source.object());
  if (!exported.device.is_cuda()) return false;
  source.view = exported.borrowed_from(source.object());
  source.form = Form::View;
  source.protocol = protocol;
  return true;
}

void place_on_device(Source& source, const DevicePointer& found) {
  ForeignView& view = source.view;
  const Extent extent = view.extent();
  const AddressRange bytes{reinterpret_cast<uintptr_t>(view.data) + extent.begin,
                           extent.end - extent.begin};
  if (bytes.size > 0 && !may_be_one_array(view.data, found.facts, bytes)) {
    refuse(PyExc_ValueError, "the ", source.protocol, " of ", type_name(source.origin.get()),
           " has the shape ", tuple_text(view.shape), " and the strides ", tuple_text(view.strides),
           ", which reach outside of the ", found.facts.allocation.size,
           " bytes that are allocated at its address; correct the shape, strides or dtype");
  }
  view.device = c10::Device(c10::kCUDA, found.device);
  view.data = found.address;
}

Backing find_backing(PyObject* array) {
  const Library& library = *classify(array).library;
  if (library.memory_owner && StorageLease::on_devices > 0) {
    const Ref owner = call(library.memory_owner, {array});
    if (Py_TYPE(owner.get()) == ExportObject::type) return exported_view(owner.get()).backing;
    if (const StorageLease* lease = as_lease(owner.get())) return {lease->storage()};
  }
  return {nullptr, array, library.allocation};
}

Stream library_stream(const Source& source, c10::DeviceIndex device) {
  const Library& library = *classify(source.object()).library;
  if (!library.current_stream) return kNoStream;
  const Ref handle = call(library.current_stream, {checked(PyLong_FromLong(device)).get()});
  const Stream stream = PyLong_AsSize_t(handle.get());
  if (PyErr_Occurred()) throw PythonError{};
  return stream == 0 ? kLegacyStream : stream;
}

void apply_stream_quirks(Source& source, const Library& library) {
  ForeignView& view = source.view;
  if (!view.device.is_cuda() || !view.device.has_index()) return;
  if (view.stream == kNoStream) view.stream = library_stream(source, view.device.index());
  if (!library.launches_on_default_stream) return;
  if (view.stream == kNoStream) view.stream = kLegacyStream;
  view.also_default_stream = view.stream > kPerThreadStream;
}

}  // namespace tc
