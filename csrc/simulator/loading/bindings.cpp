#include "simulator/loading/bindings.h"

#include <Python.h>

#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "simulator/driver/entry_points.h"
#include "simulator/loading/symbols.h"

#pragma weak Py_DecRef
#pragma weak PyCapsule_SetPointer
#pragma weak PyDict_Next
#pragma weak PyObject_GetAttrString
#pragma weak PyUnicode_AsUTF8

namespace sim {
namespace {

struct Module {
  const char *path, *initializer;
};
// Where the runtime lies, in newer and in older releases. Its table has `_cudaFree` for `cudaFree`.
constexpr Module kHolders[] = {{"/cuda/bindings/_internal/runtime.", "PyInit_runtime"},
                               {"/cuda/bindings/_bindings/cyruntime.", "PyInit_cyruntime"}};
// The only module that calls through that table.
constexpr char kCaller[] = "/cuda/bindings/cyruntime.";

int replace_functions(PyObject* module) {
  PyObject* table = PyObject_GetAttrString(module, "__pyx_capi__");
  if (!table) return -1;
  const char* setting = std::getenv("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM");
  const std::string variant = setting && std::atoi(setting) ? "_ptsz" : "";

  PyObject *key, *capsule;
  for (Py_ssize_t position = 0; PyDict_Next(table, &position, &key, &capsule);) {
    const std::string name = PyUnicode_AsUTF8(key);
    if (!name.starts_with("_cuda")) continue;
    const Entry entry;
    if (void* function = find_entry_point((name.substr(1) + variant).c_str())) {
      PyCapsule_SetPointer(capsule, function);
    }
  }
  Py_DecRef(table);
  return 0;
}

PyModuleDef* (*original_initializer)();

// Python runs a module's steps in their order, so one more at the end finds the table complete.
PyModuleDef* initialize() {
  static auto& steps = lasting<std::vector<PyModuleDef_Slot>>();
  PyModuleDef* definition = original_initializer();
  if (!definition || definition->m_slots == steps.data()) return definition;
  for (auto* step = definition->m_slots; step->slot; ++step) steps.push_back(*step);
  steps.insert(steps.end(), {{Py_mod_exec, reinterpret_cast<void*>(replace_functions)}, {}});
  definition->m_slots = steps.data();
  return definition;
}

}  // namespace

void redirect_bindings(const link_map& object) {
  bool is_part = std::strstr(object.l_name, kCaller);
  for (const auto& [path, initializer] : kHolders) {
    if (original_initializer || !std::strstr(object.l_name, path)) continue;
    original_initializer = reinterpret_cast<decltype(original_initializer)>(
        replace_symbol(object, initializer, reinterpret_cast<void*>(initialize)));
    is_part = original_initializer;
  }
  if (!is_part) return;
  const Entry entry;
  // An object's code lies before its dynamic section.
  add_static_runtime(reinterpret_cast<void*>(object.l_addr), object.l_ld);
}

}  // namespace sim
