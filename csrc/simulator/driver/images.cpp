#include "simulator/driver/images.h"

#include <dlfcn.h>
#include <elf.h>

#include <algorithm>
#include <cstring>
#include <string_view>

#include "simulator/driver/journal.h"
#include "simulator/driver/machine.h"

namespace sim {
namespace {

constexpr uint32_t kWrapperMagic = 0x466243b1, kFatbinMagic = 0xba55ed50, kElfMagic = 0x464c457f;

// What nvcc's generated code registers.
struct Wrapper {
  uint32_t magic, version;
  const void* fatbin;
};

struct FatbinHeader {
  uint32_t magic;
  uint16_t version, header_size;
  uint64_t size;
};

struct FatbinEntry {
  static constexpr uint16_t kPtx = 1, kCubin = 2;
  static constexpr uint64_t kLz4 = 0x2000, kZstd = 0x8000;

  uint16_t kind, version;
  uint32_t header_size;
  uint64_t size;
  uint32_t compressed_size, unused, code_version, architecture, name_offset, name_size;
  uint64_t flags, reserved, plain_size;
};

template <class T>
T read(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof(T));
  return value;
}

template <class Function>
Function* from_library(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_NOW);
  if (!handle) tell(std::string("a kernel is compressed, and needs ") + library + "; install it");
  require(handle != nullptr, cudaErrorSharedObjectInitFailed);
  return reinterpret_cast<Function*>(dlsym(handle, name));
}

std::string contents(const char* start) {
  const auto entry = read<FatbinEntry>(start);
  const char* data = start + entry.header_size;
  if (!(entry.flags & (FatbinEntry::kLz4 | FatbinEntry::kZstd))) return {data, entry.size};
  std::string plain(entry.plain_size, '\0');
  size_t size = 0;
  if (entry.flags & FatbinEntry::kZstd) {
    size = from_library<size_t(void*, size_t, const void*, size_t)>(
        "libzstd.so.1", "ZSTD_decompress")(plain.data(), plain.size(), data, entry.compressed_size);
  } else {
    size = from_library<int(const char*, char*, int, int)>("liblz4.so.1", "LZ4_decompress_safe")(
        data, plain.data(), entry.compressed_size, plain.size());
  }
  require(size <= plain.size(), cudaErrorInvalidKernelImage);
  return plain;
}

// A linked image has one text after another. Each starts with its .version.
void append_units(std::string_view text, std::vector<std::string>& units) {
  constexpr std::string_view kStart = "\n.version ";
  size_t begin = 0;
  size_t end = text.starts_with(kStart.substr(1)) ? 0 : text.find(kStart);
  while (begin < text.size()) {
    if (end != text.npos) end = text.find(kStart, end + 1);
    units.emplace_back(text.substr(begin, end - begin));
    begin = end;
  }
}

void append_from_cubin(const char* image, std::vector<std::string>& units) {
  const auto header = read<Elf64_Ehdr>(image);
  require(header.e_machine == EM_CUDA, cudaErrorInvalidKernelImage);
  const auto section = [&](size_t index) {
    return read<Elf64_Shdr>(image + header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  const char* names = image + section(header.e_shstrndx).sh_offset;
  for (size_t index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr found = section(index);
    if (!std::string_view(names + found.sh_name).starts_with(".nv_debug_ptx_txt")) continue;
    std::string text(image + found.sh_offset, found.sh_size);
    std::ranges::replace(text, '\0', '\n');
    append_units(text, units);
  }
}

// The entries of that kind for one architecture: the newest that the device has, or else the
// oldest.
std::vector<const char*> best_entries(const char* fatbin, uint16_t kind) {
  const auto header = read<FatbinHeader>(fatbin);
  const char* const end = fatbin + header.header_size + header.size;
  std::vector<const char*> best;
  int least_distance = INT32_MAX;
  for (const char* at = fatbin + header.header_size; at < end;) {
    const auto entry = read<FatbinEntry>(at);
    require(entry.header_size >= sizeof(entry), cudaErrorInvalidKernelImage);
    const int architecture = static_cast<int>(entry.architecture);
    const int distance =
        architecture <= ptx::kCapability ? ptx::kCapability - architecture : architecture;
    if (entry.kind == kind && distance <= least_distance) {
      if (distance < least_distance) best.clear();
      least_distance = distance;
      best.push_back(at);
    }
    at += entry.header_size + entry.size;
  }
  return best;
}

void append_from_fatbin(const char* fatbin, std::vector<std::string>& units) {
  for (const char* entry : best_entries(fatbin, FatbinEntry::kPtx)) {
    append_units(contents(entry).c_str(), units);
  }
  if (!units.empty()) return;
  for (const char* entry : best_entries(fatbin, FatbinEntry::kCubin)) {
    append_from_cubin(contents(entry).data(), units);
  }
}

}  // namespace

std::optional<int> machine_code_of(const void* registered) {
  const auto* fatbin = static_cast<const char*>(read<Wrapper>(registered).fatbin);
  const std::vector<const char*> entries = best_entries(fatbin, FatbinEntry::kCubin);
  if (entries.empty()) return std::nullopt;
  return read<FatbinEntry>(entries.front()).architecture;
}

std::vector<std::string> ptx_of(const void* image) {
  require(image != nullptr);
  const char* bytes = static_cast<const char*>(image);
  const uint32_t magic = strnlen(bytes, 4) == 4 ? read<uint32_t>(bytes) : 0;
  if (magic == kWrapperMagic) return ptx_of(read<Wrapper>(bytes).fatbin);
  std::vector<std::string> units;
  if (magic == kFatbinMagic) {
    append_from_fatbin(bytes, units);
  } else if (magic == kElfMagic) {
    append_from_cubin(bytes, units);
  } else {
    require(std::strstr(bytes, ".version") != nullptr, cudaErrorInvalidKernelImage);
    append_units(bytes, units);
  }
  return units;
}

}  // namespace sim
