#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/platform/linux/procfs.h"
namespace hangdog::platform {
namespace {

// No namespace has this inode.
constexpr uint64_t kUnknownNamespace = 1;
constexpr size_t kMaxMapsBytes = 64 << 20;

// The numbers of a process or thread, from the namespace that /proc shows inwards.
std::vector<Pid> ReadNsPids(const std::string& status_path) {
  const std::string line = procfs::Fields(status_path).Text("NSpid");
  std::vector<Pid> numbers;
  for (const absl::string_view word : absl::StrSplit(line, '\t')) {
    if (Pid number = 0; absl::SimpleAtoi(word, &number)) numbers.push_back(number);
  }
  return numbers;
}

// None under gVisor, which gives each process a made-up namespace. Several after `unshare --pid`
// with no /proc of its own, where every pid leads to the wrong process.
size_t CountOwnPids() {
  static const size_t kCount = ReadNsPids("/proc/self/status").size();
  return kCount;
}

// 0 if it may not be read.
uint64_t NamespaceOf(const std::string& link) {
  struct stat info{};
  return stat(link.c_str(), &info) == 0 ? info.st_ino : 0;
}

Located LocateInOurs(Pid pid) {
  if (procfs::ReadStat(pid)) return {Presence::kFound, pid};
  const bool exists = pid > 0 && (kill(pid, 0) == 0 || errno != ESRCH);
  return {exists ? Presence::kHidden : Presence::kGone, pid};
}

Located LocateInAnother(LocalPid local) {
  const std::vector<Pid> all = procfs::ListNumbers("/proc");
  for (const Pid pid : all) {
    if (NamespaceOf(procfs::Path(pid, "ns/pid")) != local.pid_namespace) continue;
    const std::vector<Pid> numbers = ReadNsPids(procfs::Path(pid, "status"));
    if (!numbers.empty() && numbers.back() == local.pid) return {Presence::kFound, pid};
  }
  // It may be another user's by now, or be in a namespace further in.
  const bool has_candidate = std::ranges::any_of(all, [&](Pid pid) {
    const std::vector<Pid> numbers = ReadNsPids(procfs::Path(pid, "status"));
    if (numbers.size() < 2) return false;
    const bool unreadable = NamespaceOf(procfs::Path(pid, "ns/pid")) == 0;
    return std::count(numbers.begin() + 1, numbers.end() - (unreadable ? 0 : 1), local.pid) > 0;
  });
  return {has_candidate ? Presence::kHidden : Presence::kGone, local.pid};
}

}  // namespace

LocalPid LocalPidOf(Pid pid, uint64_t inode, const std::filesystem::path& mapped_file) {
  if (CountOwnPids() == 0 || inode == NamespaceOf("/proc/self/ns/pid")) return {pid};
  if (inode != 0) return {pid, inode};
  return {pid, HasMapped(pid, mapped_file) && pid != getpid() ? 0 : kUnknownNamespace};
}

Located Locate(LocalPid local) {
  if (CountOwnPids() > 1) return {Presence::kHidden, local.pid};
  return local.pid_namespace == 0 ? LocateInOurs(local.pid) : LocateInAnother(local);
}

std::optional<ThreadId> LocateThread(Pid pid, ThreadId local) {
  if (ReadNsPids(procfs::Path(pid, "status")).size() < 2) return local;
  for (const ThreadId thread : procfs::ListNumbers(procfs::Path(pid, "task"))) {
    const std::vector<Pid> numbers = ReadNsPids(procfs::Path(pid, thread, "status"));
    if (!numbers.empty() && numbers.back() == local) return thread;
  }
  return std::nullopt;
}

// By its name alone, since the process may have the folder mounted elsewhere.
bool HasMapped(Pid pid, const std::filesystem::path& file) {
  return absl::StrContains(ReadFile(procfs::Path(pid, "maps"), kMaxMapsBytes).value_or(""),
                           "/" + file.filename().string());
}

}  // namespace hangdog::platform
