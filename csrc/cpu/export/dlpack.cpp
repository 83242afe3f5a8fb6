// An export's __dlpack__ and __dlpack_device__.
#include "cpu/core/dlpack_payload.h"
#include "cpu/core/error.h"
#include "cpu/export/export_object.h"
#include "cpu/materialize/materialize.h"

namespace tc {
namespace {

template <class Managed>
Ref make_capsule(const ForeignView& view, Owner owner, bool copied) {
  static constexpr const char* kName = kCapsuleName<Managed>;
  auto payload = make_payload<Managed>(view, std::move(owner), copied);
  Ref capsule = checked(PyCapsule_New(&payload->managed, kName, [](PyObject* self) {
    if (!PyCapsule_IsValid(self, kName)) return;  // a consumer has taken it
    call_deleter<Managed>(PyCapsule_GetPointer(self, kName));
  }));
  payload.release();
  return capsule;
}

std::pair<long, long> parse_pair(PyObject* value, const char* name) {
  if (!PyTuple_Check(value) || PyTuple_GET_SIZE(value) != 2) {
    refuse(PyExc_TypeError, name, " is ", brief_repr(value), ", but it must be a pair of integers");
  }
  const auto item = [&](int index) {
    const long number = PyLong_AsLong(PyTuple_GET_ITEM(value, index));
    if (number == -1 && PyErr_Occurred()) throw PythonError{};
    return number;
  };
  return {item(0), item(1)};
}

c10::Device parse_dl_device(PyObject* value) {
  const auto [type, index] = parse_pair(value, "dl_device");
  if (type == kDLCPU) return c10::kCPU;
  if (type == kDLCUDA && cuda_if_built() && index >= 0 && index < cuda_if_built()->device_count()) {
    return c10::Device(c10::kCUDA, static_cast<DeviceIndex>(index));
  }
  refuse(PyExc_BufferError, "dl_device is ", brief_repr(value),
         ", but a tensor is exported only to the CPU or to a CUDA device of this process");
}

Stream parse_stream(PyObject* value, c10::Device device) {
  if (!value) return device.is_cuda() ? kLegacyStream : kNoStream;
  if (!PyLong_Check(value)) {
    refuse(PyExc_TypeError, "stream is ", brief_repr(value), ", but it must be an int or None");
  }
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
  if (number == -1 && !overflow) return kNoStream;
  if (device.is_cpu()) refuse(PyExc_ValueError, "stream is ", number, ", but the CPU takes None");
  if (number <= 0 || !is_stream(number)) {
    refuse(PyExc_ValueError, "stream is ", brief_repr(value), kRemedy,
           "use None or 1 (legacy default ",
           "stream), 2 (per-thread), a stream's handle or -1 (no ordering)");
  }
  return number;
}

Ref copy_of(PyObject* self, c10::Device device) {
  Source source(self);
  source.view = exported_view(self).borrowed_from(self);
  source.form = Form::View;
  return make_export(copy_foreign(source, source.view.dtype, device, {}));
}

}  // namespace

Ref export_capsule(Ref self) {
  const ForeignView& view = exported_view(self.get());
  return make_capsule<DLManagedTensorVersioned>(view, Owner(std::move(self)), false);
}

Ref export_dlpack_device(PyObject* self) {
  const DLDevice device = dl_device_of(exported_view(self).device);
  return checked(Py_BuildValue("(ii)", device.device_type, device.device_id));
}

Ref export_dlpack(PyObject* self, PyObject* stream, PyObject* max_version, PyObject* dl_device,
                  std::optional<bool> copy) {
  const c10::Device here = exported_view(self).device;
  const c10::Device device = dl_device ? parse_dl_device(dl_device) : here;
  const Stream consumer = parse_stream(stream, device);
  const bool versioned = max_version && parse_pair(max_version, "max_version").first >= 1;
  if (device != here && copy == false) {
    refuse(PyExc_BufferError, "copy=False, but the tensor is on ", here, ", not on ", device);
  }
  const bool copied = device != here || copy == true;
  Ref exported = copied ? copy_of(self, device) : Ref::borrow(self);
  const ForeignView& view = exported_view(exported.get());
  Owner owner(Ref::borrow(exported.get()));
  if (device.is_cuda()) {
    Owner hold = cuda_if_built()->hold(device.index());
    as_hold(hold).keep(std::move(owner), view);
    note_consumer(exported.get(), consumer);
    if (consumer == kNoStream) {
      hold_for_unknown_consumer(view, as_hold(hold));
    } else {
      order_consumer(view, consumer);
      hold_for_stream(as_hold(hold), consumer, device.index());
    }
    owner = std::move(hold);
  }
  return versioned ? make_capsule<DLManagedTensorVersioned>(view, std::move(owner), copied)
                   : make_capsule<DLManagedTensor>(view, std::move(owner), copied);
}

}  // namespace tc
