#include "client/platform/linux/cgroups.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "client/platform/counters.h"
#include "client/platform/files.h"

namespace hangdog::platform {
namespace {

namespace fs = std::filesystem;

// v1 writes "no limit" as a number close to 2^63.
constexpr uint64_t kUnlimited = uint64_t{1} << 62;

struct Membership {
  bool v1 = false;
  fs::path path;
};

struct Level {
  fs::path name;
  fs::path folder;
};

std::vector<std::string> ReadLines(const fs::path& file) {
  return absl::StrSplit(ReadFile(file).value_or(""), '\n', absl::SkipEmpty());
}

bool ListsMemory(const std::string& list) {
  return absl::c_linear_search(absl::StrSplit(list, ','), "memory");
}

// Where both versions are mounted, memory belongs to v1 if v1 lists it.
std::optional<Membership> ReadMembership(const fs::path& root) {
  std::optional<Membership> membership;
  for (const std::string& line : ReadLines(root / "proc/self/cgroup")) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() < 3) continue;
    if (ListsMemory(fields[1])) return Membership{.v1 = true, .path = fields[2]};
    if (fields[1].empty()) membership = {.v1 = false, .path = fields[2]};
  }
  return membership;
}

// mountinfo writes a space or a backslash in octal.
fs::path Unescaped(const std::string& field) {
  std::string text;
  return absl::CUnescape(field, &text) ? text : field;
}

// From this process's cgroup up to the top of the mount, which in a container is not the root.
std::vector<Level> FindLevels(const fs::path& root, const Membership& membership) {
  std::vector<Level> levels;
  for (const std::string& line : ReadLines(root / "proc/self/mountinfo")) {
    // ID PARENT DEVICE ROOT MOUNT_POINT ... - TYPE SOURCE OPTIONS
    const std::vector<std::string> fields = absl::StrSplit(line, ' ');
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    if (membership.v1 ? type != "cgroup" || !ListsMemory(fields.back()) : type != "cgroup2") {
      continue;
    }
    Level level = {.name = Unescaped(fields[3]),
                   .folder = root / Unescaped(fields[4]).relative_path()};
    const fs::path below = membership.path.lexically_relative(level.name);
    if (below.empty() || *below.begin() == "..") continue;
    // A later mount covers an earlier one.
    levels = {level};
    for (const fs::path& part : below) {
      if (part == ".") continue;
      level = {.name = level.name / part, .folder = level.folder / part};
      levels.push_back(level);
    }
  }
  std::ranges::reverse(levels);
  return levels;
}

MemoryUse WithSwap(uint64_t used, uint64_t limit, uint64_t swapped, uint64_t swap_limit,
                   uint64_t free_swap) {
  const uint64_t swap = std::min(swap_limit, swapped + free_swap);
  return {.used_bytes = used + swapped, .limit_bytes = limit + swap, .swap_bytes = swap};
}

std::optional<MemoryUse> ReadV2(const fs::path& folder, uint64_t free_swap) {
  const std::optional<uint64_t> limit = ReadNumber(folder / "memory.max");
  if (!limit) return std::nullopt;
  const Counters stat(folder / "memory.stat");
  // Not "file", which includes shared memory.
  const uint64_t reclaimable =
      stat["active_file"] + stat["inactive_file"] + stat["slab_reclaimable"];
  return WithSwap(Less(ReadNumber(folder / "memory.current").value_or(0), reclaimable), *limit,
                  ReadNumber(folder / "memory.swap.current").value_or(0),
                  ReadNumber(folder / "memory.swap.max").value_or(kUnlimited), free_swap);
}

// The top level also answers for the limits above it, which are out of sight.
std::optional<MemoryUse> ReadV1(const fs::path& folder, bool top, uint64_t free_swap) {
  uint64_t limit = ReadNumber(folder / "memory.limit_in_bytes").value_or(kUnlimited);
  if (limit >= kUnlimited && !top) return std::nullopt;
  const Counters stat(folder / "memory.stat");
  if (top) limit = std::min(limit, stat.Find("hierarchical_memory_limit").value_or(kUnlimited));
  if (limit >= kUnlimited) return std::nullopt;
  // Not usage_in_bytes, whose share of reclaimable kernel caches v1 does not tell.
  const uint64_t used =
      stat["total_active_anon"] + stat["total_inactive_anon"] + stat["total_unevictable"];
  const uint64_t with_swap = stat.Find("hierarchical_memsw_limit").value_or(kUnlimited);
  return WithSwap(used, limit, stat["total_swap"], Less(with_swap, limit), free_swap);
}

}  // namespace

void ReadCgroups(const fs::path& root, uint64_t free_swap, MemoryFigures& figures) {
  const std::optional<Membership> membership = ReadMembership(root);
  if (!membership) return;
  const std::vector<Level> levels = FindLevels(root, *membership);
  for (const Level& level : levels) {
    const std::optional<MemoryUse> use =
        membership->v1 ? ReadV1(level.folder, &level == &levels.back(), free_swap)
                       : ReadV2(level.folder, free_swap);
    if (use) figures.cgroups.push_back({.path = level.name.string(), .use = *use});
    // In v2 the memory controller may stop above this process's own cgroup.
    if (!figures.cgroup_oom_kills) {
      const char* events = membership->v1 ? "memory.oom_control" : "memory.events";
      figures.cgroup_oom_kills = Counters(level.folder / events).Find("oom_kill");
    }
  }
}

}  // namespace hangdog::platform
