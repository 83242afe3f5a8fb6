// Calls that load and link code, and those with which nvcc's generated code registers itself.
#include "simulator/driver/modules.h"

#include "simulator/driver/entry_points.h"
#include "simulator/driver/images.h"

using namespace sim;

namespace {

// Linking only puts the texts one after another. The interpreter resolves their names.
using Link = std::string;

void add_to_link(Link* link, CUjitInputType type, const std::string& input) {
  // Archives and objects, as the device runtime is, have no PTX. A call into one is a fault.
  if (type != CU_JIT_INPUT_PTX && type != CU_JIT_INPUT_CUBIN && type != CU_JIT_INPUT_FATBINARY) {
    return;
  }
  for (const std::string& unit : ptx_of(input.c_str())) *link += unit + "\n";
}

void put_variable(ptx::Variable variable, uint64_t* address, size_t* size) {
  put(address, variable.address);
  put(size, variable.size);
}

std::vector<Function*> functions_of(void* handle) {
  Library& library = library_of(handle);
  std::vector<Function*> functions;
  if (const auto& module = library.on(current_device())) {
    for (const std::string& name : module->kernel_names()) {
      functions.push_back(&library.function(name));
    }
  }
  return functions;
}

void list_functions(Function** out, size_t room, void* library) {
  const std::vector<Function*> functions = functions_of(library);
  std::copy_n(functions.begin(), std::min(room, functions.size()), out);
}

}  // namespace

// clang-format off
DRIVER(cuModuleLoad, Context, (Library** out, const char* path), put(out, load_file(path, current_device())))
DRIVER(cuModuleLoadData, Context, (Library** out, const void* image), put(out, load(image, current_device())))
DRIVER(cuModuleLoadDataEx, Context, (Library** out, const void* image), put(out, load(image, current_device())))
DRIVER(cuModuleLoadFatBinary, Context, (Library** out, const void* image), put(out, load(image, current_device())))
DRIVER(cuModuleUnload, Permission, (void* module), unload(module))
DRIVER(cuModuleGetLoadingMode, Nothing, (int* mode), put(mode, CU_MODULE_LAZY_LOADING))
DRIVER(cuModuleGetFunction, Permission, (Function** out, void* module, const char* name),
    put(out, &library_of(module).existing_function(name)))
DRIVER(cuModuleGetGlobal_v2, Permission, (uint64_t* address, size_t* size, void* module, const char* name),
    put_variable(library_of(module).variable(name), address, size))
DRIVER(cuModuleGetFunctionCount, Start, (unsigned* count, void* module), put(count, functions_of(module).size()))
DRIVER(cuModuleEnumerateFunctions, Start, (Function** out, unsigned room, void* module), list_functions(out, room, module))

BOTH(cuLibraryLoadData, cudaLibraryLoadData, Permission, (Library** out, const void* image), put(out, load(image, {})))
BOTH(cuLibraryLoadFromFile, cudaLibraryLoadFromFile, Permission, (Library** out, const char* path),
    put(out, load_file(path, {})))
BOTH(cuLibraryUnload, cudaLibraryUnload, Permission, (void* library), unload(library))
BOTH(cuLibraryGetKernel, cudaLibraryGetKernel, Permission, (Function** out, void* library, const char* name),
    put(out, &library_of(library).existing_function(name)))
BOTH(cuLibraryGetGlobal, cudaLibraryGetGlobal, Context, (uint64_t* address, size_t* size, void* library, const char* name),
    put_variable(library_of(library).variable(name), address, size))
BOTH(cuLibraryGetManaged, cudaLibraryGetManaged, Context, (uint64_t* address, size_t* size, void* library, const char* name),
    put_variable(library_of(library).variable(name), address, size))
BOTH(cuLibraryGetKernelCount, cudaLibraryGetKernelCount, Start, (unsigned* count, void* library),
    put(count, functions_of(library).size()))
BOTH(cuLibraryEnumerateKernels, cudaLibraryEnumerateKernels, Start, (Function** out, unsigned room, void* library),
    list_functions(out, room, library))
DRIVER(cuLibraryGetModule, Context, (Library** out, void* library), put(out, &library_of(library)))
DRIVER(cuKernelGetLibrary, Start, (Library** out, void* kernel), put(out, function_of(kernel).library))
DRIVER(cuFuncGetModule, Start, (Library** out, void* function), put(out, function_of(function).library))
BOTH(cuKernelGetFunction, cudaGetFuncBySymbol, Context, (Function** out, void* kernel), put(out, &function_of(kernel)))
RUNTIME(cudaGetKernel, Start, (Function** out, void* kernel), put(out, &function_of(kernel)))
RUNTIME(__cudaGetKernel, Nothing, (Function** out, void* kernel), put(out, &function_of(kernel)))
RUNTIME(cudaGetSymbolAddress, AnyContext, (uint64_t* address, void* symbol), put(address, variable_of(symbol).address))
RUNTIME(cudaGetSymbolSize, AnyContext, (size_t* size, void* symbol), put(size, variable_of(symbol).size))

DRIVER(cuLinkCreate_v2, Context, (unsigned, void*, void*, Link** out), put(out, new Link))
DRIVER(cuLinkAddData_v2, Start, (Link* link, CUjitInputType type, const char* data, size_t size),
    add_to_link(link, type, {data, size}))
DRIVER(cuLinkAddFile_v2, Start, (Link* link, CUjitInputType type, const char* path), add_to_link(link, type, read_file(path)))
DRIVER(cuLinkComplete, Start, (Link* link, char** image, size_t* size), put(image, link->data()); put(size, link->size() + 1))
DRIVER(cuLinkDestroy, Start, (Link* link), delete link)

EXPORTED(Library*, __cudaRegisterFatBinary, (const void* image)) {
  const Entry entry;
  return register_library(image);
}
EXPORTED(void, __cudaRegisterFatBinaryEnd, (Library*)) {}
EXPORTED(void, __cudaUnregisterFatBinary, (Library*)) {}
EXPORTED(char, __cudaInitModule, (Library*)) { return 1; }
DRIVER(__cudaRegisterFunction, Nothing, (Library* library, const void* address, const char* name),
    register_symbol(library, address, name))
DRIVER(__cudaRegisterVar, Nothing, (Library* library, const void* address, const char*, const char* name),
    register_symbol(library, address, name))
DRIVER(__cudaRegisterManagedVar, Nothing, (Library* library, uint64_t* address, const char*, const char* name),
    put(address, library->variable(name).address))
// clang-format on
