#include "client/platform/process.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <ctime>
#include <map>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/platform/linux/posix.h"
#include "client/platform/linux/procfs.h"
#include "client/platform/linux/thread_snapshot.h"
#include "client/platform/linux/user_threads.h"
#include "client/platform/system.h"

namespace hangdog::platform {
namespace {

// Linux 6.15's struct pidfd_info, which older headers lack.
struct PidfdInfo {
  uint64_t mask = 0;
  uint64_t cgroup = 0;
  std::array<uint32_t, 11> ids{};
  int32_t wait_status = 0;
};
static_assert(sizeof(PidfdInfo) == 64);
constexpr uint64_t kPidfdInfoExit = 1U << 3;
constexpr auto kPidfdGetInfo = _IOWR(0xFF, 11, PidfdInfo);

std::vector<std::string> ReadWords(const std::string& path) {
  return absl::StrSplit(ReadFile(path).value_or(""), absl::ByAnyChar(" \n"), absl::SkipEmpty());
}

// All but the CPU time.
Usage ReadIo(const std::string& path) {
  const procfs::Fields io(path);
  const std::optional<uint64_t> read = io.Find("rchar");
  const std::optional<uint64_t> written = io.Find("wchar");
  const std::optional<uint64_t> calls = io.Find("syscw");
  const std::optional<uint64_t> stored = io.Find("write_bytes");
  if (!read || !written || !calls || !stored) return {};
  return {.io_bytes = *read + *written,
          .writes = Writes{.calls = *calls,
                           .bytes = *written,
                           .stored_bytes = *stored,
                           .page_size = static_cast<uint64_t>(getpagesize())}};
}

std::optional<absl::Duration> ReadCpuClock(Pid pid) {
  clockid_t clock = 0;
  timespec used{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0) {
    return std::nullopt;
  }
  return absl::DurationFromTimespec(used);
}

RunState StateFromLetter(char letter) {
  switch (letter) {
    case 'R':
      return RunState::kRunning;
    case 'T':
      return RunState::kStopped;
    case 't':
      return RunState::kTraced;
    case 'Z':
    case 'X':
      return RunState::kExited;
    default:
      return RunState::kSleeping;
  }
}

// The first thread is a zombie from its own end on, though others may still run.
RunState StateOfProcess(Pid pid, const procfs::Stat& stat) {
  const RunState first = StateFromLetter(stat.state);
  if (first != RunState::kExited || stat.threads <= 1) return first;
  for (const ThreadId thread : procfs::ListNumbers(procfs::Path(pid, "task"))) {
    const auto other = procfs::ReadStat(pid, thread);
    if (other && StateFromLetter(other->state) != RunState::kExited) {
      return StateFromLetter(other->state);
    }
  }
  return RunState::kExited;
}

// gVisor gives 0 for that field, and for those just before it.
bool StatHasExitStatus() {
  static const bool kFilled =
      procfs::ReadStat("/proc/self/stat").value_or(procfs::Stat()).arguments_address != 0;
  return kFilled;
}

class LinuxProcess final : public ProcessHandle {
 public:
  LinuxProcess(Pid pid, Handle pidfd, int64_t start_ticks)
      : pid_(pid), pidfd_(std::move(pidfd)), start_ticks_(start_ticks) {}

  std::optional<ProcessInfo> Read() const override {
    // Read first, so that the check in ReadOwnStat vouches for them too.
    const std::optional<absl::Duration> cpu = ReadCpuClock(pid_);
    Usage usage = ReadIo(procfs::Path(pid_, "io"));
    const PauseDetector pauses;
    const std::optional<procfs::Stat> stat = ReadOwnStat();
    if (!stat) return std::nullopt;
    const RunState state = StateOfProcess(pid_, *stat);
    if (state == RunState::kExited || !pauses.SawPause()) state_ = state;
    usage.cpu = cpu.value_or(stat->own_cpu) + stat->reaped_cpu;
    return ProcessInfo{.pid = pid_,
                       .parent = stat->parent,
                       .name = stat->name,
                       .state = state_,
                       .main_thread = pid_,
                       .usage = usage};
  }

  std::optional<ExitStatus> Exit() const override {
    if (const std::optional<procfs::Stat> stat = ReadOwnStat()) {
      if (StateOfProcess(pid_, *stat) != RunState::kExited) return std::nullopt;
      // The status of another user's zombie reads as 0.
      if (StatHasExitStatus() && kill(pid_, 0) == 0) return DecodeWaitStatus(stat->wait_status);
    }
    PidfdInfo info{.mask = kPidfdInfoExit};
    if (ioctl(pidfd_.get(), kPidfdGetInfo, &info) != 0 || (info.mask & kPidfdInfoExit) == 0) {
      return std::nullopt;
    }
    return DecodeWaitStatus(info.wait_status);
  }

  void Interrupt() const override { Send(SIGINT); }
  void Suspend() const override { Send(SIGSTOP); }
  void Kill() const override { Send(SIGKILL); }

 private:
  std::optional<procfs::Stat> ReadOwnStat() const {
    std::optional<procfs::Stat> stat = procfs::ReadStat(pid_);
    if (stat && stat->start_ticks != start_ticks_) return std::nullopt;
    return stat;
  }

  void Send(int signal) const {
    if (syscall(SYS_pidfd_send_signal, pidfd_.get(), signal, nullptr, 0) == 0 || errno == ESRCH) {
      return;
    }
    if (ReadOwnStat()) kill(pid_, signal);
  }

  Pid pid_;
  // Not open before Linux 5.3, or where a sandbox forbids it.
  Handle pidfd_;
  int64_t start_ticks_;
  // As last read outside a pause of our own.
  mutable std::atomic<RunState> state_ = RunState::kRunning;
};

// Answers for any number of parents with at most one scan of /proc.
class ChildFinder {
 public:
  ChildFinder() {
    if (KernelListsChildren()) return;
    for (const Pid pid : procfs::ListNumbers("/proc")) {
      if (const auto stat = procfs::ReadStat(pid)) scanned_[stat->parent].push_back(pid);
    }
  }

  std::vector<Pid> ChildrenOf(Pid parent) {
    if (!KernelListsChildren()) return scanned_[parent];
    std::vector<Pid> children;
    for (const ThreadId thread : ListUserThreads(parent, MonotonicNow())) {
      for (const std::string& word : ReadWords(procfs::Path(parent, thread, "children"))) {
        Pid child = 0;
        if (absl::SimpleAtoi(word, &child)) children.push_back(child);
      }
    }
    return children;
  }

 private:
  static bool KernelListsChildren() {
    static const bool kListed = access("/proc/thread-self/children", R_OK) == 0;
    return kListed;
  }

  std::map<Pid, std::vector<Pid>> scanned_;
};

}  // namespace

ExitStatus FromExitCode(int code) { return {.code = code}; }

int ToExitCode(ExitStatus status) { return status.signal != 0 ? 128 + status.signal : status.code; }

std::string SignalName(int signal) {
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? absl::StrCat("SIG", name) : absl::StrCat("signal ", signal);
}

std::unique_ptr<ProcessHandle> ProcessHandle::Open(Pid pid) {
  Handle pidfd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  const std::optional<procfs::Stat> stat = procfs::ReadStat(pid);
  if (!stat) return nullptr;
  return std::make_unique<LinuxProcess>(pid, std::move(pidfd), stat->start_ticks);
}

Pid CurrentPid() { return getpid(); }

std::vector<Pid> ListChildren(Pid parent) { return ChildFinder().ChildrenOf(parent); }

std::vector<Pid> ListDescendants(Pid root) {
  ChildFinder finder;
  std::vector<Pid> found = {root};
  // A process that changes parents during the walk can be met twice.
  std::set<Pid> seen = {root};
  for (size_t i = 0; i < found.size(); ++i) {
    for (const Pid child : finder.ChildrenOf(found[i])) {
      if (seen.insert(child).second) found.push_back(child);
    }
  }
  found.erase(found.begin());
  return found;
}

bool IsWithin(Pid pid, Pid root) {
  while (pid != root) {
    const auto stat = pid > 1 ? procfs::ReadStat(pid) : std::nullopt;
    if (!stat) return false;
    pid = stat->parent;
  }
  return true;
}

fs::path WorkingFolderOf(Pid pid) {
  std::error_code ignored;
  return fs::read_symlink(procfs::Path(pid, "cwd"), ignored);
}

Pid StartedAs(Pid pid) { return pid; }

ThreadId MainThread(Pid pid) { return pid; }

std::optional<Usage> ReadThreadUsage(Pid pid, ThreadId thread) {
  Usage usage = ReadIo(procfs::Path(pid, thread, "io"));
  const std::vector<std::string> words = ReadWords(procfs::Path(pid, thread, "schedstat"));
  int64_t nanoseconds = 0;
  if (!words.empty() && absl::SimpleAtoi(words[0], &nanoseconds) && nanoseconds > 0) {
    usage.cpu = absl::Nanoseconds(nanoseconds);
    return usage;
  }
  const std::optional<procfs::Stat> stat = procfs::ReadStat(pid, thread);
  if (!stat) return std::nullopt;
  usage.cpu = stat->own_cpu;
  return usage;
}

}  // namespace hangdog::platform
