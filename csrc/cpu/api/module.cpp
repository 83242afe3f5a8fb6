// The compiled module, tensorconv_ext._C.
#include "cpu/api/arguments.h"
#include "cpu/api/functions.h"
#include "cpu/classify/classify.h"
#include "cpu/compat/copy_on_write.h"
#include "cpu/compat/cpython.h"
#include "cpu/compat/numpy.h"
#include "cpu/compat/threads.h"
#include "cpu/copy/vector.h"
#include "cpu/core/callbacks.h"
#include "cpu/export/export_object.h"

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

Ref connect(PyObject*, Call call) {
  static const Signature<9> signature(
      "connect", 9, 0,
      {"library_of", "functions_for", "make_plan", "allocate_shared", "stream_libraries",
       "tvm_routes", "convert_in_forward", "owns_its_stream", "tensor_like"});
  const auto given = signature.parse(call);
  for (PyObject* value : given) Py_INCREF(value);
  callbacks = {given[0], given[1], given[2], given[3], given[4],
               given[5], given[6], given[7], given[8]};
  return Ref::borrow(Py_None);
}

// The package can be imported anew, which makes a second module over the same state.
void start_once() {
  static bool started = false;
  if (started) return;
  import_attr("torch", "Tensor");
  init_numpy();
  init_releases();
  spare_daemon_threads();
  keep_threads_usable_after_fork();
  started = true;
}

Ref fill(PyObject* module) {
  static PyMethodDef own[] = {
      method<connect>("connect", "Take the package's callbacks."),
      method<forget_types_entry>("forget_types", "The registry has changed."),
      method<set_vector_loops>("set_vector_loops", "Switch them; return whether they are on."),
      {}};
  start_once();
  PyMethodDef* const tables[] = {
      &own[0],  //
      constructor_functions(),
      error_functions(),
      protocol_functions(),
      sparse_functions(),
      export_functions(),
      stream_functions(),
      loading_functions(),
      tensor_like_functions(),
      batch_functions(),
      table_functions(),
      kernel_functions(),
      write_functions(),
      tvm_functions(),
  };
  for (PyMethodDef* table : tables) checked(PyModule_AddFunctions(module, table));
  for (PyTypeObject* type : {export_type(), taken_type()}) checked(PyModule_AddType(module, type));
  checked(PyModule_AddIntConstant(module, "LEGACY_STREAM", kLegacyStream));
  checked(PyModule_AddIntConstant(module, "PER_THREAD_STREAM", kPerThreadStream));
  if (!cuda_if_built()) why_no_cuda = utf8(get_attr(module, TC_NAME("why_no_cuda")).release());
  checked(PyModule_AddObjectRef(module, "copy_on_write", kHasCopyOnWrite ? Py_True : Py_False));
  checked(PyModule_AddIntConstant(module, "max_depth", kMaxDims));
  return Ref::borrow(Py_None);
}

int execute(PyObject* module) {
  return Ref::steal(guarded([&] { return fill(module); })) ? 0 : -1;
}

}  // namespace
}  // namespace tc

extern "C" [[gnu::visibility("default")]] PyObject* PyInit__C() {
  static PyModuleDef_Slot slots[] = {{Py_mod_exec, reinterpret_cast<void*>(tc::execute)}, {}};
  static PyModuleDef definition{PyModuleDef_HEAD_INIT,
                                "tensorconv_ext._C",
                                nullptr,
                                0,
                                nullptr,
                                slots,
                                nullptr,
                                nullptr,
                                nullptr};
  return PyModuleDef_Init(&definition);
}
