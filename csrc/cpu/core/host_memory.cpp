#include "cpu/core/host_memory.h"

#include <fcntl.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <optional>
#include <string_view>

namespace tc {
namespace {

// Empty if the file cannot be read. It starts with a line break, so that every line follows one.
std::string lines_of(const std::string& path) {
  std::string lines = "\n";
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  char block[4096];
  for (ssize_t size; (size = read(file, block, sizeof(block))) > 0;) lines.append(block, size);
  close(file);
  return lines;
}

// The rest of the first line that has `key`.
std::optional<std::string_view> text_after(std::string_view lines, std::string_view key) {
  const size_t place = lines.find(key);
  if (place == lines.npos) return std::nullopt;
  lines.remove_prefix(place + key.size());
  return lines.substr(0, lines.find('\n'));
}

std::optional<int64_t> number_after(std::string_view lines, std::string_view key) {
  std::string_view rest = text_after(lines, key).value_or("");
  rest.remove_prefix(std::min(rest.find_first_not_of(' '), rest.size()));
  int64_t number = 0;
  const bool found = std::from_chars(rest.begin(), rest.end(), number).ec == std::errc();
  return found ? std::optional(number) : std::nullopt;
}

// The names of one version of cgroups.
struct Controller {
  const char *membership, *mount, *limit, *usage, *active_files, *inactive_files;
};

constexpr Controller kControllers[] = {
    {":memory:", "/sys/fs/cgroup/memory", "/memory.limit_in_bytes", "/memory.usage_in_bytes",
     "\ntotal_active_file ", "\ntotal_inactive_file "},
    {"\n0::", "/sys/fs/cgroup", "/memory.max", "/memory.current", "\nactive_file ",
     "\ninactive_file "},
};

void apply_limit(const std::string& folder, const Controller& names, HostMemory& memory) {
  const std::optional<int64_t> limit = number_after(lines_of(folder + names.limit), "\n");
  if (!limit || *limit >= std::numeric_limits<int64_t>::max() / 2) return;  // there is none
  const std::string details = lines_of(folder + "/memory.stat");
  const int64_t used = number_after(lines_of(folder + names.usage), "\n").value_or(0) -
                       number_after(details, names.active_files).value_or(0) -
                       number_after(details, names.inactive_files).value_or(0);
  memory.total = std::min(memory.total, *limit);
  memory.available = std::min(memory.available, *limit - std::clamp<int64_t>(used, 0, *limit));
}

}  // namespace

HostMemory read_host_memory(const std::string& root) {
  struct sysinfo info{};
  const int64_t unknown = std::numeric_limits<int64_t>::max() / 2;
  const int64_t total = sysinfo(&info) == 0 ? info.totalram * info.mem_unit : unknown;
  const auto kibibytes = number_after(lines_of(root + "/proc/meminfo"), "\nMemAvailable:");
  HostMemory memory{total, kibibytes ? *kibibytes * 1024 : total};

  const std::string groups = lines_of(root + "/proc/self/cgroup");
  for (const Controller& names : kControllers) {
    const std::optional<std::string_view> own = text_after(groups, names.membership);
    if (!own) continue;
    // The limits of all groups above the process's own group apply too. A container may see its own
    // group at the top, and none of the folders that the path names.
    for (std::string_view path = *own;; path = path.substr(0, path.rfind('/'))) {
      if (path != "/") apply_limit(root + names.mount + std::string(path), names, memory);
      if (path.find('/') == path.npos) break;
    }
    break;
  }
  memory.total += info.totalswap * info.mem_unit;
  return memory;
}

bool can_spare(int64_t bytes) {
  constexpr int64_t kNotWorthAsking = 1 << 20;
  return bytes < kNotWorthAsking || bytes < read_host_memory().available / 4;
}

}  // namespace tc
