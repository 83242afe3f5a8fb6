#include "simulator/loading/symbols.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <cstdint>

void* sim::replace_symbol(const link_map& object, const char* name, const void* front) {
  void* handle = dlopen(object.l_name, RTLD_LAZY | RTLD_NOLOAD);
  void* function = handle ? dlsym(handle, name) : nullptr;
  Dl_info ignored;
  void* entry = nullptr;
  if (!function || !dladdr1(function, &ignored, &entry, RTLD_DL_SYMENT) || !entry) return nullptr;
  Elf64_Addr& value = static_cast<Elf64_Sym*>(entry)->st_value;
  // The table of symbols may share its page with code or with data, so the page keeps every right.
  void* page = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(&value) & -4096);
  if (mprotect(page, 1, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) return nullptr;
  value = reinterpret_cast<Elf64_Addr>(front) - object.l_addr;
  return function;
}
