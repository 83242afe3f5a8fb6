#include "simulator/loading/static_runtime.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <span>
#include <string_view>

#include "simulator/driver/entry_points.h"
#include "simulator/driver/journal.h"

namespace sim {
namespace {

class ElfFile {
 public:
  explicit ElfFile(const char* path) {
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    struct stat status{};
    fstat(file, &status);
    void* bytes = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (bytes != MAP_FAILED) bytes_ = {static_cast<char*>(bytes), size_t(status.st_size)};
  }
  ElfFile(const ElfFile&) = delete;
  ~ElfFile() {
    if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
  }

  std::span<const Elf64_Shdr> sections() const {
    const auto header = items<Elf64_Ehdr>(0, sizeof(Elf64_Ehdr));
    if (header.empty()) return {};
    return items<Elf64_Shdr>(header[0].e_shoff, header[0].e_shnum * sizeof(Elf64_Shdr));
  }
  const Elf64_Shdr* section(uint32_t type) const {
    for (const Elf64_Shdr& section : sections()) {
      if (section.sh_type == type && section.sh_link < sections().size()) return &section;
    }
    return nullptr;
  }
  template <class Item>
  std::span<const Item> items(const Elf64_Shdr& section) const {
    return items<Item>(section.sh_offset, section.sh_size);
  }
  std::span<const char> names_for(const Elf64_Shdr& section) const {
    return items<char>(sections()[section.sh_link]);
  }

 private:
  template <class Item>
  std::span<const Item> items(size_t offset, size_t size) const {
    if (offset > bytes_.size() || size > bytes_.size() - offset) return {};
    return {reinterpret_cast<const Item*>(bytes_.data() + offset), size / sizeof(Item)};
  }

  std::span<char> bytes_;
};

// This spares a search through the symbols of torch's libraries, which are many megabytes.
bool links_shared_runtime(const ElfFile& file) {
  const Elf64_Shdr* dynamic = file.section(SHT_DYNAMIC);
  if (!dynamic) return false;
  const std::span<const char> names = file.names_for(*dynamic);
  for (const Elf64_Dyn& entry : file.items<Elf64_Dyn>(*dynamic)) {
    if (entry.d_tag != DT_NEEDED || entry.d_un.d_val >= names.size()) continue;
    if (std::string_view(&names[entry.d_un.d_val]).starts_with("libcudart.so")) return true;
  }
  return false;
}

// A function of the runtime is aligned to 16 bytes, so even the shortest has room for the jump.
bool overwrite(char* code, const void* target) {
  constexpr uintptr_t kPage = 4096;
  char* page = code - reinterpret_cast<uintptr_t>(code) % kPage;
  const size_t size = code + 16 - page;
  if (mprotect(page, size, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) return false;
  write_jump(code, target);
  return mprotect(page, size, PROT_READ | PROT_EXEC) == 0;
}

}  // namespace

void redirect_static_runtime(const link_map& object) {
  const ElfFile file(*object.l_name ? object.l_name : "/proc/self/exe");
  const Elf64_Shdr* table = file.section(SHT_SYMTAB);
  if (!table || links_shared_runtime(file)) return;
  const std::span<const char> names = file.names_for(*table);
  constexpr std::string_view kTelltale = "__cudaUnregisterFatBinary";
  if (!memmem(names.data(), names.size(), kTelltale.data(), kTelltale.size())) return;

  const Entry entry;
  char* const base = reinterpret_cast<char*>(object.l_addr);
  uint64_t end = 0;
  for (const Elf64_Sym& symbol : file.items<Elf64_Sym>(*table)) {
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
    end = std::max(end, symbol.st_value + symbol.st_size);
    const std::string_view name = &names[symbol.st_name];
    if (!name.starts_with("cuda") && !name.starts_with("__cuda")) continue;
    const void* target = find_entry_point(name.data());
    if (target && !overwrite(base + symbol.st_value, target)) {
      return fault(std::string("the CUDA runtime in ") + object.l_name +
                   " could not be redirected, since this system keeps code from being written");
    }
  }
  add_static_runtime(base, base + end);
}

}  // namespace sim
