// from_pointer(), once the package has made a number of the address.
#include "cpu/api/convert.h"
#include "cpu/api/handles.h"
#include "cpu/compat/numpy.h"
#include "cpu/device/cuda.h"
#include "cpu/device/driver_probe.h"
#include "cpu/read/device_producer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

namespace tc {
namespace {

void read_dtype(ForeignView& view, PyObject* dtype) {
  if (PyArray_DescrCheck(dtype)) {
    auto* descr = reinterpret_cast<PyArray_Descr*>(dtype);
    view.dtype = from_numpy_dtype(descr, dtype);
    view.swapped = is_foreign_order(descr->byteorder) && swap_unit(view.dtype) > 1;
    return;
  }
  view.dtype = *parse_dtype(dtype);
  if (!find_dtype(view.dtype)) {
    refuse(PyExc_TypeError, "from_pointer() cannot read ", dtype_name(view.dtype), kRemedy,
           "take the memory as uint8, and view it");
  }
}

Dims read_integers(PyObject* sequence, const char* name) {
  const Ref items = checked(PySequence_Tuple(sequence));
  Dims values;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items.get()); ++i) {
    int overflow = 0;
    values.push_back(PyLong_AsLongLongAndOverflow(PyTuple_GET_ITEM(items.get(), i), &overflow));
    if (PyErr_Occurred()) throw PythonError{};
    if (overflow) {
      refuse(PyExc_ValueError, name, " is ", brief_repr(sequence), ", which overflows 64 bits");
    }
  }
  return values;
}

Extent read_layout(ForeignView& view, PyObject* shape, PyObject* strides) {
  view.shape = read_integers(shape, "shape");
  if (view.shape.size() > kMaxDims) {
    refuse(PyExc_ValueError, "shape has ", view.shape.size(), " axes, but the most is ", kMaxDims);
  }
  if (strides) view.strides = read_integers(strides, "strides");
  if (strides && view.strides.size() != view.shape.size()) {
    refuse(PyExc_ValueError, "strides is ", tuple_text(view.strides), ", but the shape ",
           tuple_text(view.shape), " needs one for each axis, in bytes");
  }
  Extent extent;
  if (const char* fault = complete_layout(view, extent)) {
    refuse(PyExc_ValueError, "from_pointer() cannot take this array of shape ",
           tuple_text(view.shape), ": ", fault);
  }
  return extent;
}

bool is_mapped(const char* byte) {
  static const uintptr_t page = sysconf(_SC_PAGESIZE);
  void* start = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(byte) & ~(page - 1));
  return msync(start, 1, MS_ASYNC) == 0 || errno != ENOMEM;
}

// Nothing can prove an address right, but both ends of the array have to be memory of one kind.
void find_device(Source& source, const Extent& extent) {
  ForeignView& view = source.view;
  const auto found =
      is_device_memory(view.data) ? start_cuda(source.object()).locate(view.data) : std::nullopt;
  if (found) view.device = c10::Device(c10::kCUDA, found->device);
  if (view.empty()) return;
  for (const char* byte : {view.data + extent.begin, view.data + extent.end - 1}) {
    if (found ? is_device_memory(byte) : is_mapped(byte)) continue;
    refuse(PyExc_ValueError, "an array of shape ", tuple_text(view.shape), " and strides ",
           tuple_text(view.strides), " at the address ", static_cast<void*>(view.data), " reaches ",
           static_cast<const void*>(byte), ", where ", found ? "the device" : "this process",
           " has no memory");
  }
}

// `bounds` is the number of bytes at the address, if that is known. `item_type` may be NumPy's
// dtype, which the option `dtype` may not.
TC_FUNCTION(from_pointer,
            "from_pointer(address, shape, item_type, *, strides=None, owner=None, stream=None, "
            "readonly=False, device=None, bounds=None)",
            Request& request, PyObject* address, PyObject* shape, PyObject* dtype,
            PyObject* strides, PyObject* owner, PyObject* stream, PyObject* readonly,
            PyObject* bounds) {
  request.follow_default_device = false;
  Source source(address);
  ForeignView& view = source.view;
  view.data = static_cast<char*>(PyLong_AsVoidPtr(address));
  if (PyErr_Occurred()) throw PythonError{};
  view.readonly = parse_flag(readonly, "readonly").value_or(false);
  read_dtype(view, dtype);
  const Extent extent = read_layout(view, shape, strides);
  if (const auto size = parse_integer(bounds, "bounds");
      size && (extent.begin < 0 || extent.end > *size)) {
    refuse(PyExc_ValueError, "an array of shape ", tuple_text(view.shape), " and strides ",
           tuple_text(view.strides), " does not fit the ", *size, " bytes that were given");
  }
  find_device(source, extent);
  if (stream) view.stream = Handle(stream);
  if (stream && view.device.is_cpu() && !view.empty()) {
    refuse(PyExc_ValueError, "stream= was given, but the address is host memory, which no stream ",
           "orders", kRemedy, "synchronize the stream, and leave it out");
  }
  if (owner) view.owner = Owner(Ref::borrow(owner));
  view.holder = owner;
  if (owner && view.device.is_cuda()) find_backing(view, owner);
  source.form = Form::View;
  source.protocol = "pointer";
  return convert(source, request);
}

}  // namespace

}  // namespace tc
