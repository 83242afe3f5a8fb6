// The functions that lead out of torch.
#include "cpu/api/arguments.h"
#include "cpu/api/convert.h"
#include "cpu/api/functions.h"
#include "cpu/classify/classify.h"
#include "cpu/export/export_object.h"
#include "cpu/export/exported.h"
#include "cpu/read/registered.h"
#include "cpu/read/tensor.h"

namespace tc {
namespace {

// A registered object stands for its tensor.
Ref as_exportable(PyObject* object) {
  if (is_tensor(object) || !has_conversions(classify(object).registered.get()))
    return Ref::borrow(object);
  Request request;
  request.follow_default_device = false;
  return convert(object, request);
}

Ref to_numpy_entry(PyObject*, Call call) {
  static const Signature<2> signature("to_numpy", 1, 1, {"t", "force"});
  const auto [tensor, force] = signature.parse(call);
  return to_numpy(as_exportable(tensor).get(), force && *parse_flag(force, "force"));
}

Ref export_entry(PyObject*, Call call) {
  static const Signature<1> signature("export", 1, 1, {"t"});
  return make_export(expect_tensor(as_exportable(signature.parse(call)[0]).get(), "export"));
}

// TVM's kernels assume this alignment without checking it.
constexpr uintptr_t kTvmAlignment = 64;

// Null unless it is a host tensor that TVM can take as it is.
Ref try_sharing_with_tvm(PyObject* object) {
  if (!is_tensor(object)) return {};
  const at::Tensor& tensor = unwrap_tensor(object);
  if (!is_plain(tensor, c10::DispatchKey::CPU) || tensor.requires_grad() || !tensor.is_contiguous())
    return {};
  const Ref exported = make_export(tensor);
  if (reinterpret_cast<uintptr_t>(exported_view(exported.get()).data) % kTvmAlignment != 0)
    return {};
  try {
    static PyObject* const ffi = call(import_attr("tensorconv_ext.tvm", "_ffi").get()).release();
    return call(get_attr(ffi, TC_NAME("from_dlpack")).get(), {exported.get()});
  } catch (const PythonError&) {
    swallow_only(PyExc_Exception);  // the adapter has other routes, and reports the error
    return {};
  }
}

Ref to_tvm(PyObject*, Call arguments) {
  static const Signature<3> signature("to_tvm", 1, 1, {"x", "device", "copy"});
  const auto [object, device, copy] = signature.parse(arguments);
  if (!device && parse_flag(copy, "copy") != true) {
    if (Ref shared = try_sharing_with_tvm(object)) return shared;
  }
  return call(import_attr("tensorconv_ext.tvm", "_to_tvm").get(),
              {object, device ? device : Py_None, copy ? copy : Py_None});
}

}  // namespace

PyMethodDef* export_functions() {
  static PyMethodDef table[] = {
      method<to_numpy_entry>(
          "to_numpy",
          "to_numpy(t, *, force=False)\n--\n\n"
          "Share a tensor with NumPy. force=True detaches and copies as needed."),
      method<to_tvm>("to_tvm",
                     "to_tvm(x, *, device=None, copy=None)\n--\n\nConvert to a TVM tensor that a "
                     "compiled kernel can take."),
      method<export_entry>("export",
                           "export(t)\n--\n\n"
                           "One object that offers every exchange protocol that fits the tensor."),
      {}};
  return table;
}

}  // namespace tc
