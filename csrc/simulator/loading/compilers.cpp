#include "simulator/loading/compilers.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "simulator/driver/entry_points.h"
#include "simulator/loading/symbols.h"

namespace {

using Compile = int (*)(void*, int, const char* const*);

// The real function: in a library that the caller links to, or else in one that it has opened.
void* real_function(const void* caller, const std::string& library, const char* name) {
  Dl_info found{};
  dladdr(caller, &found);
  const std::string own = std::to_string(CUDA_VERSION / 1000);
  const std::string other = own == "12" ? "13" : "12";
  for (const std::string& file :
       {std::string(found.dli_fname ? found.dli_fname : ""), library + own, library + other}) {
    void* handle = dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    void* function = handle ? dlsym(handle, name) : nullptr;
    if (function && function != sim::find_entry_point(name)) return function;
  }
  return nullptr;
}

// Only machine code needs it. PTX that a caller asks for stays as it is.
std::vector<const char*> with_line_info(const char* const* options, size_t count) {
  std::vector<const char*> all(options, options + count);
  const auto makes_cubin = [](std::string_view option) {
    return option.find("sm_") != option.npos;
  };
  const auto keeps_ptx = [](std::string_view option) {
    return option == "-lineinfo" || option == "--generate-line-info" || option == "-G" ||
           option == "--device-debug" || option == "-g" || option == "-ptx";
  };
  if (std::ranges::any_of(all, makes_cubin) && std::ranges::none_of(all, keeps_ptx)) {
    all.push_back("-lineinfo");
  }
  return all;
}

int call(Compile real, void* first, int count, const char* const* options) {
  constexpr int kInternalError = 6;  // a failure in both libraries
  const std::vector<const char*> all = with_line_info(options, std::max(count, 0));
  return real ? real(first, static_cast<int>(all.size()), all.data()) : kInternalError;
}

int call_real(const void* caller, const char* library, const char* name, void* first, int count,
              const char* const* options) {
  return call(reinterpret_cast<Compile>(real_function(caller, library, name)), first, count,
              options);
}

// A process may load several releases of NVRTC, and a program belongs to one of them.
Compile originals[4];

template <int Index>
int call_original(void* program, int count, const char* const* options) {
  return call(originals[Index], program, count, options);
}

constexpr Compile kFronts[] = {call_original<0>, call_original<1>, call_original<2>,
                               call_original<3>};

}  // namespace

void sim::redirect_compiler(const link_map& object) {
  static size_t count = 0;
  if (!std::strstr(object.l_name, "/libnvrtc.so") || count == std::size(kFronts)) return;
  const void* front = reinterpret_cast<const void*>(kFronts[count]);
  if (void* original = replace_symbol(object, "nvrtcCompileProgram", front)) {
    originals[count++] = reinterpret_cast<Compile>(original);
  }
}

EXPORTED(int, nvrtcCompileProgram, (void* program, int count, const char* const* options)) {
  return call_real(__builtin_return_address(0), "libnvrtc.so.", "nvrtcCompileProgram", program,
                   count, options);
}

EXPORTED(int, nvJitLinkCreate, (void* handle, int count, const char* const* options)) {
  return call_real(__builtin_return_address(0), "libnvJitLink.so.", "nvJitLinkCreate", handle,
                   count, options);
}
