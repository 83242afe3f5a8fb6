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
#include "cpu/device/cuda.h"

namespace tc {
namespace {

// Switches the copy engine's vector loops, and returns whether they are on.
TC_INTERNAL(bool, set_vector_loops, bool enabled) {
  return use_vectors = enabled && cpu_has_vectors();
}

// The registry has changed.
TC_INTERNAL(void, forget_types, bool in_use, bool abstract) {
  forget_types(in_use, abstract);
}

// Takes the package's callbacks.
Ref connect(PyObject* self, Call call) {
  static const Signature signature(
      "connect(*, library_of, functions_for, make_plan, allocate_shared, stream_libraries, "
      "tvm_routes, convert_in_forward, owns_its_stream, tensor_like)");
  const Signature::Values given = signature.parse(self, call);
  for (PyObject* value : given) Py_XINCREF(value);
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
  define(raw_method<connect>("connect", nullptr));
  define({});  // ends the table
  started = true;
}

Ref fill(PyObject* module) {
  start_once();
  checked(PyModule_AddFunctions(module, module_functions.data()));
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
  static PyModuleDef definition{
      PyModuleDef_HEAD_INIT, "tensorconv_ext._C", {}, {}, {}, slots, {}, {}, {}};
  return PyModuleDef_Init(&definition);
}
