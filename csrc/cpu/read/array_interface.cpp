// __array_interface__, on an object or as a bare dict.
#include "cpu/compat/release_guard.h"
#include "cpu/device/driver_probe.h"
#include "cpu/read/interface_dict.h"
#include "cpu/read/readers.h"

namespace tc {
namespace {

constexpr const char* kHostInterface = name_of(Protocol::ArrayInterface);

void read_data_buffer(Source& source, const InterfaceDict& dict, const Ref& data,
                      Ref memory_owner) {
  PyObject* key = TC_NAME("data");
  PyObject* exporter = data ? data.get() : source.object();
  if (!PyObject_CheckBuffer(exporter)) {
    dict.malformed(key, data ? data.get() : Py_None,
                   "but it must be (pointer, read_only), a buffer, or None if the object is one");
  }
  auto held = std::make_unique<AcquiredBuffer>(exporter, PyBUF_STRIDED_RO);
  const Py_buffer& buffer = held->buffer;
  if (!PyBuffer_IsContiguous(&buffer, 'A'))
    dict.malformed(key, exporter, "which is not contiguous");

  int64_t offset = 0;
  if (const Ref value = dict.optional(TC_NAME("offset"))) {
    offset = dict.integer(TC_NAME("offset"), value.get());
    if (offset < 0 || offset > buffer.len) {
      dict.malformed(TC_NAME("offset"), value.get(), "outside the ", buffer.len, " bytes of data");
    }
  }
  ForeignView& view = source.view;
  view.data = static_cast<char*>(buffer.buf) + offset;
  view.readonly = buffer.readonly;
  view.holder = beneath(buffer);
  const Extent extent = finish_view(source, kHostInterface);
  if (extent.begin < -offset || extent.end > buffer.len - offset) {
    refuse_malformed(source, kHostInterface, "reaches outside its data: shape ",
                     tuple_text(view.shape), ", strides ", tuple_text(view.strides), " and offset ",
                     offset, " do not fit in ", buffer.len, " bytes");
  }
  held->companion = std::move(memory_owner);
  view.owner = Owner::of(std::move(held));
}

void read_host_fields(Source& source, const InterfaceDict& dict) {
  dict.read_layout();
  if (const Ref version = dict.optional(TC_NAME("version"))) {
    dict.integer(TC_NAME("version"), version.get());
  }
  const Ref data = dict.optional(TC_NAME("data"));
  // Pillow encodes the image anew each time. Only the dict and `data` refer to such bytes.
  const bool fresh = data && dict.fresh() && has_no_other_references(data.get(), 2) &&
                     (PyBytes_CheckExact(data.get()) || PyByteArray_CheckExact(data.get()));
  source.fresh = fresh;
  source.view.nonzero_is_true = fresh;  // Pillow writes True as 255
  Ref memory_owner = fresh ? Ref() : dict.memory_owner();
  if (!data || !PyTuple_Check(data.get())) {
    return read_data_buffer(source, dict, data, std::move(memory_owner));
  }

  dict.read_pointer(data.get());
  const Ref offset = dict.optional(TC_NAME("offset"));
  if (offset && dict.integer(TC_NAME("offset"), offset.get()) != 0) {
    dict.malformed(TC_NAME("offset"), offset.get(),
                   "but it only applies to a buffer; add it to the pointer");
  }
  finish_view(source, kHostInterface);
  if (memory_owner) source.view.owner = Owner(std::move(memory_owner));
}

}  // namespace

bool read_array_interface(Source& source, const ReadOptions&) {
  Ref dict = ask_for(source.object(), Protocol::ArrayInterface);
  if (!dict) return false;
  read_host_fields(source, InterfaceDict(source, kHostInterface, std::move(dict)));
  return true;
}

void read_array_interface_dict(Source& source) {
  read_host_fields(source, InterfaceDict(source, kHostInterface, Ref::borrow(source.object())));
  if (is_device_memory(source.view.data)) {
    refuse(PyExc_ValueError, kHostInterface, "['data'] of this dict points to CUDA memory", kRemedy,
           "use from_cuda_array_interface()");
  }
}

}  // namespace tc
