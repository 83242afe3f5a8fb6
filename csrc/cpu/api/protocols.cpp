// The from_* functions, each of which names the reader to use.
#include "cpu/api/arguments.h"
#include "cpu/api/convert.h"
#include "cpu/api/functions.h"
#include "cpu/classify/classify.h"
#include "cpu/core/numpy.h"
#include "cpu/export/export_object.h"
#include "cpu/read/readers.h"

namespace tc {
namespace {

Request where_it_is(Copy copy) {
  Request request;
  request.copy = copy;
  request.follow_default_device = false;
  return request;
}

[[noreturn]] void lacks(PyObject* object, const char* protocol) {
  refuse(PyExc_TypeError, type_name(object), " has no ", protocol,
         "; as_tensor() takes any array-like");
}

// Some libraries' protocols do not say that their arrays are immutable.
Ref convert_offered(Source& source, const Request& request) {
  if (classify(source.object()).immutable) source.view.readonly = true;
  return convert(source, request);
}

Ref from_numpy(PyObject*, Call call) {
  static const Signature<1> signature("from_numpy", 1, 1, {"a"});
  Source source(signature.parse(call)[0]);
  if (!PyArray_Check(source.object())) {
    refuse(PyExc_TypeError, "from_numpy() takes an ndarray, not ", type_name(source.object()),
           "; as_tensor() takes any array-like");
  }
  read_ndarray(source, source.object());
  return convert(source, where_it_is(Copy::OnlyToProtect));
}

Ref frombuffer(PyObject*, Call call) {
  static const Signature<5> signature("frombuffer", 2, 1,
                                      {"buffer", "dtype", "count", "offset", "requires_grad"});
  const auto [buffer, dtype_argument, count, offset, requires_grad] = signature.parse(call);
  Request request = where_it_is(Copy::OnlyToProtect);
  request.requires_grad = parse_flag(requires_grad, "requires_grad");
  Source source(buffer);
  read_raw_bytes(source, *parse_dtype(dtype_argument), parse_integer(count, "count").value_or(-1),
                 parse_integer(offset, "offset").value_or(0));
  return convert(source, request);
}

Ref from_dlpack(PyObject*, Call call) {
  static const Signature<3> signature("from_dlpack", 1, 1, {"x", "device", "copy"});
  const auto [object, device, copy] = signature.parse(call);
  Request request = where_it_is(parse_copy(copy));
  request.device = parse_device(device);
  // torch's own __dlpack__ drops the negative bit, and lets go of memory that is resized.
  Source source(is_tensor(object) ? make_export(unwrap_tensor(object)).get() : object);
  if (PyCapsule_CheckExact(object)) {
    read_capsule(source, object);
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
  view.owner =
      Owner::of(std::make_unique<std::pair<Owner, Ref>>(std::move(view.owner), Ref::borrow(owner)));
}

Ref from_array_interface(PyObject*, Call call) {
  static const Signature<2> signature("from_array_interface", 1, 1, {"x", "owner"});
  const auto [object, owner] = signature.parse(call);
  const Request request = where_it_is(Copy::IfNeeded);
  Source source(object);
  if (PyArray_Check(object)) {
    read_ndarray(source, object);  // its dict would lose a mask
  } else if (!read_array_interface(source, request)) {
    if (!PyDict_Check(object)) lacks(object, "__array_interface__");
    read_array_interface_dict(source);
  }
  add_owner(source.view, owner);
  return convert_offered(source, request);
}

Ref from_cuda_array_interface(PyObject*, Call call) {
  static const Signature<3> signature("from_cuda_array_interface", 1, 1, {"x", "owner", "sync"});
  const auto [object, owner, sync] = signature.parse(call);
  Request request = where_it_is(Copy::IfNeeded);
  request.sync = parse_flag(sync, "sync").value_or(true);
  Source source(is_tensor(object) ? make_export(unwrap_tensor(object)).get() : object);
  if (!read_cuda_array_interface(source, request)) {
    if (!PyDict_Check(object)) lacks(object, "__cuda_array_interface__");
    read_cuda_array_interface_dict(source);
  }
  add_owner(source.view, owner);
  return convert_offered(source, request);
}

}  // namespace

PyMethodDef* protocol_functions() {
  static PyMethodDef table[] = {
      method<from_numpy>(
          "from_numpy",
          "from_numpy(a)\n--\n\nShare an ndarray, or raise if its layout forbids it."),
      method<frombuffer>("frombuffer",
                         "frombuffer(buffer, *, dtype, count=-1, offset=0, requires_grad=False)"
                         "\n--\n\nShare a buffer's bytes as a one-dimensional tensor."),
      method<from_dlpack>("from_dlpack",
                          "from_dlpack(x, *, device=None, copy=None)\n--\n\n"
                          "Convert an object with __dlpack__, or consume a capsule."),
      method<from_array_interface>(
          "from_array_interface",
          "from_array_interface(x, *, owner=None)\n--\n\n"
          "Convert an object with __array_interface__, or that dict.\n\n"
          "A dict with a raw pointer is shared if `owner` keeps the memory alive, else copied."),
      method<from_cuda_array_interface>(
          "from_cuda_array_interface",
          "from_cuda_array_interface(x, *, owner=None, sync=True)\n--\n\n"
          "Convert an object with __cuda_array_interface__, or that dict.\n\n"
          "A dict is shared if `owner` keeps the memory alive, else copied."),
      {}};
  return table;
}

}  // namespace tc
