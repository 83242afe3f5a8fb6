// The functions that lead out of torch.
#include "cpu/api/arguments.h"
#include "cpu/api/convert.h"
#include "cpu/api/functions.h"
#include "cpu/classify/classify.h"
#include "cpu/export/export_object.h"
#include "cpu/export/exported.h"
#include "cpu/read/registered.h"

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

}  // namespace

PyMethodDef* export_functions() {
  static PyMethodDef table[] = {
      method<to_numpy_entry>(
          "to_numpy",
          "to_numpy(t, *, force=False)\n--\n\n"
          "Share a tensor with NumPy. force=True detaches and copies as needed."),
      method<export_entry>("export",
                           "export(t)\n--\n\n"
                           "One object that offers every exchange protocol that fits the tensor."),
      {}};
  return table;
}

}  // namespace tc
