#include "cpu/read/device_producer.h"

#include "cpu/compat/cpython.h"
#include "cpu/compat/storage_lease.h"
#include "cpu/compat/torch_python.h"
#include "cpu/compat/torch_tensors.h"
#include "cpu/core/export_layout.h"
#include "cpu/read/readers.h"

namespace tc {
namespace {

bool take_storage_if_around(ForeignView& view, c10::StorageImpl* storage) {
  if (!storage) return false;
  const AddressRange memory{reinterpret_cast<uintptr_t>(allocation_of(*storage).get()),
                            static_cast<int64_t>(storage->nbytes())};
  if (!memory.contains(bytes_of(view))) return false;
  view.backing = {storage};
  return true;
}

}  // namespace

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
  const AddressRange bytes = bytes_of(view);
  if (bytes.size > 0 && !may_be_one_array(view.data, found.facts, bytes)) {
    refuse_malformed(source, source.protocol, "has the shape ", tuple_text(view.shape),
                     " and the strides ", tuple_text(view.strides), ", which reach outside of the ",
                     found.facts.allocation.size, " bytes that are allocated at its address",
                     kRemedy, "correct the shape, strides or dtype");
  }
  view.device = c10::Device(c10::kCUDA, found.device);
  view.data = found.address;
}

void find_backing(ForeignView& view, PyObject* array) {
  view.backing = {nullptr, array, classify(array).library->allocation};
  Ref object = Ref::borrow(array);
  while (PyObject* memory_owner = classify(object.get()).library->memory_owner) {
    object = call(memory_owner, {object.get()});
  }
  if (Py_TYPE(object.get()) == ExportObject::type) {
    take_storage_if_around(view, exported_view(object.get()).backing.storage);
  } else if (const StorageLease* lease = as_lease(object.get())) {
    take_storage_if_around(view, lease->storage());
  } else if (is_tensor_or_parameter(object.get()) &&
             dies_quietly(object.get(), Py_TYPE(object.get()))) {
    const at::Tensor& tensor = unwrap_tensor(object.get());
    if (!is_plain(tensor, c10::DispatchKey::CUDA) ||
        !take_storage_if_around(view, impl_of(tensor.storage())))
      return;
    // Lease the storage too: set_() can give the tensor another one, and free this one.
    view.owner = Owner::of(
        std::make_unique<std::pair<Owner, StorageLease>>(std::move(view.owner), tensor.storage()));
  }
}

Stream library_stream(const Source& source, c10::DeviceIndex device) {
  const Library& library = *classify(source.object()).library;
  if (!library.current_stream) return kNoStream;
  return ask_current_stream(library.current_stream, device);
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
