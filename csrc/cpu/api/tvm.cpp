// The common cases of to_tvm() and from_tvm(). tensorconv_ext.tvm has all the others.
#include "cpu/api/arguments.h"
#include "cpu/api/convert.h"
#include "cpu/api/functions.h"
#include "cpu/core/box.h"
#include "cpu/export/dlpack_payload.h"
#include "cpu/export/pin.h"
#include "cpu/read/readers.h"
#include "cpu/read/tensor.h"

namespace tc {
namespace {

// TVM's kernels assume this alignment without checking it.
constexpr uintptr_t kAlignment = 64;

PyObject* tvm_ffi() {
  static PyObject* module = nullptr;
  if (!module) module = call(import_attr("tensorconv_ext.tvm", "_ffi").get()).release();
  return module;
}

// Carries one tensor into tvm_ffi.from_dlpack, whose fastest route is the C exchange API. torch's
// own implementation of that lets go of the memory when the tensor is resized.
using Carrier = Box<std::unique_ptr<Payload<dlpack::Versioned>>>;

int unload_carrier(void* self, dlpack::Versioned** out) {
  auto* payload = Carrier::value(self).release();
  if (!payload) PyErr_SetString(PyExc_BufferError, "the tensor was taken already");
  if (payload) *out = &payload->managed;
  return payload ? 0 : -1;
}

PyTypeObject* make_carrier_type() {
  static dlpack::Exchange exchange{1,       3,       nullptr, nullptr, unload_carrier,
                                   nullptr, nullptr, nullptr};
  PyTypeObject* type = Carrier::make_type("tensorconv_ext.Carrier");
  const Ref capsule = checked(PyCapsule_New(&exchange, dlpack::kExchangeName, nullptr));
  checked(PyObject_SetAttr(reinterpret_cast<PyObject*>(type), TC_NAME("__dlpack_c_exchange_api__"),
                           capsule.get()));
  return type;
}

// Null unless it is a host tensor that TVM can take as it is.
Ref try_sharing(PyObject* object) {
  if (!is_tensor(object)) return {};
  const at::Tensor& tensor = unwrap_tensor(object);
  if (!is_plain(tensor, c10::DispatchKey::CPU) || !tensor.is_contiguous() ||
      !find_dtype(tensor.scalar_type())) {
    return {};
  }
  PyObject* ffi = tvm_ffi();
  Owner pin = Owner::of(std::make_unique<Pin>(tensor.storage()));
  ForeignView view;
  view_tensor(tensor, view);
  if (reinterpret_cast<uintptr_t>(view.data) % kAlignment != 0) return {};
  static PyTypeObject* const type = make_carrier_type();
  const Ref carrier = Carrier::make(type);
  Carrier::value(carrier.get()) = make_payload<dlpack::Versioned>(view, std::move(pin), false);
  try {
    PyObject* function = PyDict_GetItem(PyModule_GetDict(ffi), TC_NAME("from_dlpack"));
    return function ? call(Ref::borrow(function).get(), {carrier.get()}) : Ref();
  } catch (const PythonError&) {
    swallow_only(PyExc_Exception);  // the other routes report it, if they fail too
    return {};
  }
}

Ref to_tvm(PyObject*, Call arguments) {
  static const Signature<3> signature("to_tvm", 1, 1, {"x", "device", "copy"});
  const auto [object, device, copy] = signature.parse(arguments);
  if (!device && !(copy && *parse_flag(copy, "copy"))) {
    if (Ref shared = try_sharing(object)) return shared;
  }
  return call(import_attr("tensorconv_ext.tvm", "_to_tvm").get(),
              {object, device ? device : Py_None, copy ? copy : Py_None});
}

Ref from_tvm(PyObject*, Call arguments) {
  static const Signature<1> signature("from_tvm", 1, 1, {"x"});
  PyObject* object = signature.parse(arguments)[0];
  static PyObject* tensor_class = nullptr;
  if (!tensor_class) tensor_class = get_attr(tvm_ffi(), TC_NAME("Tensor")).release();
  if (!PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(tensor_class))) {
    return call(import_attr("tensorconv_ext.tvm", "_from_container").get(), {object});
  }
  Source source(object);
  read_capsule(source, checked(PyObject_CallMethodNoArgs(object, TC_NAME("__dlpack__"))).get());
  // TVM orders no stream for a consumer, and launches on the default one unless told otherwise.
  if (source.view.device.is_cuda()) source.view.stream = kLegacyStream;
  Request request;
  request.follow_default_device = false;
  return convert(source, request);
}

}  // namespace

PyMethodDef* tvm_functions() {
  static PyMethodDef table[] = {
      method<to_tvm>("to_tvm",
                     "to_tvm(x, *, device=None, copy=None)\n--\n\n"
                     "Convert to a TVM tensor that a compiled kernel can take."),
      method<from_tvm>("from_tvm",
                       "from_tvm(x)\n--\n\n"
                       "Share a TVM tensor, or each of a list, a tuple or a TVM array of them."),
      {}};
  return table;
}

}  // namespace tc
