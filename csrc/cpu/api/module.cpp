// The compiled module, tensorconv_ext._C.
#include "cpu/api/arguments.h"
#include "cpu/api/functions.h"
#include "cpu/classify/classify.h"
#include "cpu/copy/vector.h"
#include "cpu/core/numpy.h"
#include "cpu/export/export_object.h"
#include "cpu/materialize/copy_on_write.h"

namespace tc {
namespace {

Ref set_vector_loops(PyObject*, Call call) {
  static const Signature<1> signature("set_vector_loops", 1, 1, {"enabled"});
  use_vectors = *parse_flag(signature.parse(call)[0], "enabled") && cpu_has_vectors();
  return Ref::borrow(use_vectors ? Py_True : Py_False);
}

Ref forget_types_entry(PyObject*, Call call) {
  static const Signature<2> signature("forget_types", 2, 2, {"in_use", "abstract"});
  const auto [in_use, abstract] = signature.parse(call);
  forget_types(in_use == Py_True, abstract == Py_True);
  return Ref::borrow(Py_None);
}

Ref make_module() {
  static PyMethodDef own[] = {
      method<forget_types_entry>("forget_types", "The registry has changed."),
      method<set_vector_loops>("set_vector_loops", "Switch them; return whether they are on."),
      {}};
  static PyModuleDef definition{PyModuleDef_HEAD_INIT,
                                "tensorconv_ext._C",
                                nullptr,
                                -1,
                                own,
                                nullptr,
                                nullptr,
                                nullptr,
                                nullptr};
  import_attr("torch", "Tensor");
  init_numpy();
  init_releases();
  Ref module = checked(PyModule_Create(&definition));
  for (PyMethodDef* table : {constructor_functions(), protocol_functions(), export_functions(),
                             stream_functions(), loading_functions(), tvm_functions()}) {
    checked(PyModule_AddFunctions(module.get(), table));
  }
  checked(PyModule_AddType(module.get(), export_type()));
  const Ref why = checked(Py_BuildValue("z", why_no_cuda()));
  checked(PyModule_AddObjectRef(module.get(), "why_no_cuda", why.get()));
  checked(
      PyModule_AddObjectRef(module.get(), "copy_on_write", kHasCopyOnWrite ? Py_True : Py_False));
  return module;
}

}  // namespace
}  // namespace tc

extern "C" [[gnu::visibility("default")]] PyObject* PyInit__C() {
  return tc::guarded(tc::make_module);
}
