// The from_* functions, each of which names the reader to use.
#include "cpu/api/convert.h"
#include "cpu/api/functions.h"
#include "cpu/api/help.h"
#include "cpu/api/options.h"
#include "cpu/classify/classify.h"
#include "cpu/compat/numpy.h"
#include "cpu/export/export_object.h"
#include "cpu/read/device_producer.h"
#include "cpu/read/readers.h"

namespace tc {
namespace {

Request sharing_request() {
  Request request = in_place_request();
  request.copy = Copy::OnlyToProtect;
  return request;
}

[[noreturn]] void lacks(PyObject* object, const char* protocol) {
  refuse(PyExc_TypeError, type_name(object), " has no ", protocol, kRemedy,
         "as_tensor() takes any array-like");
}

// Some libraries' protocols do not say that their arrays are immutable.
Ref convert_offered(Source& source, const Request& request) {
  if (source.seen_readonly || classify(source.object()).library->never_written)
    source.view.readonly = true;
  return convert(source, request);
}

TC_FUNCTION(from_numpy, help::kFromNumpy, PyObject* array) {
  if (!PyArray_Check(array)) {
    refuse(PyExc_TypeError, "from_numpy() takes an ndarray, not ", type_name(array), kRemedy,
           "as_tensor() takes any array-like");
  }
  Source source(array);
  read_ndarray(source, array);
  return convert(source, sharing_request());
}

TC_FUNCTION(frombuffer, help::kFrombuffer, PyObject* buffer, PyObject* dtype, PyObject* count,
            PyObject* offset, PyObject* requires_grad, PyObject* copy) {
  Request request = sharing_request();
  request.dtype = parse_dtype(dtype);
  request.requires_grad = parse_flag(requires_grad, "requires_grad");
  if (copy) set_copy(request, copy, "copy");
  request.way_to_copy = "copy=True";
  Source source(buffer);
  read_raw_bytes(source, *request.dtype, parse_integer(count, "count").value_or(-1),
                 parse_integer(offset, "offset").value_or(0));
  return convert(source, request);
}

TC_FUNCTION(from_dlpack, help::kFromDlpack, Request& request, PyObject* object) {
  request.follow_default_device = false;
  // torch's own __dlpack__ drops the negative bit, and lets go of memory that is resized.
  Source source(is_tensor(object) ? make_export(unwrap_tensor(object)).get() : object);
  if (PyCapsule_CheckExact(object)) {
    read_capsule(source, object);
  } else if (classify(object).library->dlpack_loses_strides) {
    read_cuda_array_interface(source, request);
  } else if (PyArray_Check(object)) {
    read(source, request);  // its capsule would lose a mask
  } else if (!read_dlpack(source, request)) {
    lacks(object, "__dlpack__");
  }
  return convert_offered(source, request);
}

// Makes the view hold `owner` as well as what it holds already.
void add_owner(ForeignView& view, PyObject* owner) {
  if (!owner) return;
  // `owner` is to be held, whatever else is known of the memory.
  view.backing = {};
  const bool only_owner = view.device.is_cuda() && !view.owner;
  if (!view.holder) view.holder = owner;
  view.owner =
      Owner::of(std::make_unique<std::pair<Owner, Ref>>(std::move(view.owner), Ref::borrow(owner)));
  if (only_owner) find_backing(view, owner);
}

TC_FUNCTION(from_array_interface, help::kFromArrayInterface, PyObject* object, PyObject* owner) {
  const Request request = in_place_request();
  Source source(object);
  if (PyArray_Check(object)) {
    read_ndarray(source, object);  // its dict would lose a mask
  } else if (!read_array_interface(source, request)) {
    if (!PyDict_Check(object)) lacks(object, "__array_interface__");
    read_array_interface_dict(source);
  }
  take_dtype_from_dlpack(source, classify(source.object()));
  add_owner(source.view, owner);
  return convert_offered(source, request);
}

TC_FUNCTION(from_cuda_array_interface, help::kFromCudaArrayInterface, Request& request,
            PyObject* object, PyObject* owner) {
  request.follow_default_device = false;
  Source source(is_tensor(object) ? make_export(unwrap_tensor(object)).get() : object);
  if (!read_cuda_array_interface(source, request)) {
    if (!PyDict_Check(object)) lacks(object, "__cuda_array_interface__");
    read_cuda_array_interface_dict(source);
  }
  take_dtype_from_dlpack(source, classify(source.object()));
  add_owner(source.view, owner);
  return convert_offered(source, request);
}

}  // namespace

}  // namespace tc
