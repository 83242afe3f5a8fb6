#include "cpu/core/file_mapping.h"

#include "cpu/core/host_memory.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <climits>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

namespace tc {
namespace {

class Descriptor {
 public:
  explicit Descriptor(const char* path) : number(open(path, O_RDONLY | O_CLOEXEC)) {}
  Descriptor(const Descriptor&) = delete;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
  const int number;
};

struct Mapping {
  uintptr_t begin = 0, end = 0;
  uint64_t offset = 0, inode = 0;
  unsigned major = 0, minor = 0;
  bool shared = false;
  std::string path;

  bool same_file(const Mapping& other) const {
    return inode == other.inode && major == other.major && minor == other.minor;
  }
};

// The process's mappings, asked for in rising order of address.
class Mappings {
 public:
  // The one that has the address, if any.
  std::optional<Mapping> at(uintptr_t address) {
    if (!list_.is_open()) {
      if (std::optional<Mapping> found = query(address)) return found;
      list_.open(kPath);
    }
    return read_up_to(address);
  }

 private:
  static constexpr const char* kPath = "/proc/self/maps";

  // PROCMAP_QUERY of Linux 6.11, whose time does not grow with the number of mappings.
  static std::optional<Mapping> query(uintptr_t address) {
    struct Query {
      uint64_t size, query_flags, query_addr, vma_start, vma_end, vma_flags, vma_page_size;
      uint64_t vma_offset, inode;
      uint32_t dev_major, dev_minor, vma_name_size, build_id_size;
      uint64_t vma_name_addr, build_id_addr;
    } entry{};
    constexpr uint64_t kShared = 8;
    char path[PATH_MAX] = {};
    entry.size = sizeof(entry);
    entry.query_addr = address;
    entry.vma_name_size = sizeof(path);
    entry.vma_name_addr = reinterpret_cast<uintptr_t>(path);
    if (ioctl(Descriptor(kPath).number, _IOWR('f', 17, Query), &entry) != 0) return std::nullopt;
    return Mapping{entry.vma_start,
                   entry.vma_end,
                   entry.vma_offset,
                   entry.inode,
                   entry.dev_major,
                   entry.dev_minor,
                   (entry.vma_flags & kShared) != 0,
                   path};
  }

  std::optional<Mapping> read_up_to(uintptr_t address) {
    for (std::string line; std::getline(list_, line);) {
      Mapping next;
      char rights[5] = {};
      int path_start = 0;
      const int fields = std::sscanf(
          line.c_str(), "%" SCNxPTR "-%" SCNxPTR " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
          &next.begin, &next.end, rights, &next.offset, &next.major, &next.minor, &next.inode,
          &path_start);
      if (fields < 7 || next.end <= address) continue;
      if (next.begin > address) break;
      next.shared = rights[3] == 's';
      next.path = line.substr(path_start);
      return next;
    }
    return std::nullopt;
  }

  std::ifstream list_;
};

// The mapping of a file that has all of [begin, end). The kernel splits one into several once parts
// of it differ in their advice or protection.
std::optional<Mapping> find_mapping(uintptr_t begin, uintptr_t end) {
  Mappings mappings;
  std::optional<Mapping> found = mappings.at(begin);
  if (!found || found->inode == 0) return std::nullopt;
  while (found->end < end) {
    const std::optional<Mapping> next = mappings.at(found->end);
    if (!next || !next->same_file(*found) || next->shared != found->shared ||
        next->offset - found->offset != next->begin - found->begin)
      return std::nullopt;
    found->end = next->end;
  }
  return found;
}

using Pages = std::unique_ptr<void, Unmap>;

bool could_be(const struct stat& file, const Mapping& original) {
  return S_ISREG(file.st_mode) && file.st_ino == original.inode;
}

// Null unless the descriptor is of the original's file. Layered file systems report another device
// to stat() than in the list of mappings, so the two mappings are compared.
Pages map_from(int descriptor, const Mapping& original, uintptr_t begin, size_t length) {
  void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
                     descriptor, static_cast<off_t>(original.offset + begin - original.begin));
  if (start == MAP_FAILED) return {};
  Pages pages(start, Unmap{length});
  const auto address = reinterpret_cast<uintptr_t>(start);
  const std::optional<Mapping> made = find_mapping(address, address + length);
  return made && made->same_file(original) ? std::move(pages) : Pages();
}

// A descriptor that the process has open is tried before the path. It also works for a deleted
// file, and closing a newly opened descriptor would drop the process's POSIX locks on the file.
Pages map_again(const Mapping& original, uintptr_t begin, size_t length) {
  struct stat file;
  std::error_code ignored;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", ignored), last; entry != last;
       entry.increment(ignored)) {
    const int descriptor = std::atoi(entry->path().filename().c_str());
    if (fstat(descriptor, &file) != 0 || !could_be(file, original)) continue;
    if (Pages pages = map_from(descriptor, original, begin, length)) return pages;
  }
  if (stat(original.path.c_str(), &file) != 0 || !could_be(file, original)) return {};
  return map_from(Descriptor(original.path.c_str()).number, original, begin, length);
}

// A private mapping, such as Arrow makes, may have pages of its own that the file lacks. False if
// the kernel does not tell which they are.
bool copy_changed_pages(uintptr_t begin, size_t length, size_t page, char* dst) {
  constexpr uint64_t kPresent = 1ull << 63, kSwapped = 1ull << 62, kOfFile = 1ull << 61;
  const Descriptor table("/proc/self/pagemap");
  std::vector<uint64_t> entries(1 << 13);
  for (size_t done = 0; done < length;) {
    const size_t count = std::min(entries.size(), (length - done) / page);
    const auto bytes = static_cast<ssize_t>(count * sizeof(uint64_t));
    const auto position = static_cast<off_t>((begin + done) / page * sizeof(uint64_t));
    if (pread(table.number, entries.data(), bytes, position) != bytes) return false;
    for (size_t i = 0; i < count; ++i, done += page) {
      if (!(entries[i] & (kPresent | kSwapped)) || (entries[i] & kOfFile)) continue;
      std::memcpy(dst + done, reinterpret_cast<const char*>(begin + done), page);
    }
  }
  return true;
}

}  // namespace

void Unmap::operator()(void* start) const {
  munmap(start, length);
}

bool needs_private_mapping(const void* data, int64_t size) {
  const auto address = reinterpret_cast<uintptr_t>(data);
  return !can_spare(size) && find_mapping(address, address + size);
}

PrivateMapping map_privately(const void* data, int64_t size) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const auto address = reinterpret_cast<uintptr_t>(data), begin = address / page * page;
  const size_t length = (address + size - begin + page - 1) / page * page;
  const std::optional<Mapping> original = find_mapping(begin, begin + length);
  Pages pages = original ? map_again(*original, begin, length) : Pages();
  char* start = static_cast<char*>(pages.get());
  if (!start || (!original->shared && !copy_changed_pages(begin, length, page, start))) return {};
  return {std::move(pages), start + (address - begin)};
}

}  // namespace tc
