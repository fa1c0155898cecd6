#include "client/platform/process.h"

#include <x86intrin.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/platform/windows/process_list.h"
#include "client/platform/windows/spawn.h"
#include "client/rank/probe/windows_contract.h"

namespace hangdog::platform {
namespace {

// A thread's figures come from the list that its process's came from, however slow the caller.
constexpr absl::Duration kSamePoll = absl::Seconds(1);

Handle OpenWith(Pid pid, DWORD access) {
  return Handle(OpenProcess(access | SYNCHRONIZE | PROCESS_QUERY_LIMITED_INFORMATION, FALSE, pid));
}

// The list's CPU times move in ticks of 15.6 ms, each of which would read as work. Cycles are
// counted exactly, by the time stamp counter, whose rate is constant. Wine has no such counts.
std::optional<absl::Duration> ExactCpu(BOOL(WINAPI* query)(HANDLE, PULONG64), HANDLE subject) {
  static const uint64_t kFirstCount = __rdtsc();
  static const absl::Time kFirstTime = MonotonicNow();
  ULONG64 cycles = 0;
  if (UnderWine() || !query(subject, &cycles)) return std::nullopt;
  static const double kPerSecond = [] {
    Sleep(50);
    return static_cast<double>(__rdtsc() - kFirstCount) /
           absl::ToDoubleSeconds(MonotonicNow() - kFirstTime);
  }();
  return absl::Seconds(static_cast<double>(cycles) / kPerSecond);
}

// Holding the handle keeps the pid from being reused, so it is safe to open it again for more.
class WindowsProcess final : public ProcessHandle {
 public:
  WindowsProcess(Pid pid, Handle process) : pid_(pid), process_(std::move(process)) {}

  std::optional<ProcessInfo> Read() const override {
    ProcessInfo exited = {.pid = pid_, .state = RunState::kExited};
    if (Exit()) return exited;
    const std::optional<ListedProcess> listed = FindListedProcess(pid_);
    // It leaves the list a moment before it has an exit code.
    if (!listed) return Exit() ? exited : ProcessInfo{.pid = pid_};
    BOOL debugged = FALSE;
    CheckRemoteDebuggerPresent(OpenWith(pid_, PROCESS_QUERY_INFORMATION).get(), &debugged);
    return ProcessInfo{
        .pid = pid_,
        .parent = listed->parent,
        .name = listed->name,
        .state = debugged ? RunState::kTraced : RunState::kRunning,
        .main_thread = listed->threads[0].id,
        .usage = {.cpu = ExactCpu(QueryProcessCycleTime, process_.get()).value_or(listed->cpu),
                  .io_bytes = listed->io_bytes,
                  .writes = listed->writes}};
  }

  std::optional<ExitStatus> Exit() const override { return ExitOf(process_.get()); }

  void Interrupt() const override {
    const std::wstring name = Wide(absl::StrCat(probe::kInterruptEventPrefix, pid_));
    const Handle event(OpenEventW(EVENT_MODIFY_STATE, FALSE, name.c_str()));
    if (event.is_open()) SetEvent(event.get());
  }
  void Suspend() const override {
    if (auto* suspend = FindFunction<LONG(HANDLE)>(L"ntdll.dll", "NtSuspendProcess")) {
      suspend(OpenWith(pid_, PROCESS_SUSPEND_RESUME).get());
    }
  }
  void Kill() const override {
    TerminateProcess(OpenWith(pid_, PROCESS_TERMINATE).get(), kKilledExitCode);
  }

 private:
  const Pid pid_;
  const Handle process_;
};

std::vector<Pid> ChildrenIn(const ProcessList& list, Pid parent) {
  std::vector<Pid> children;
  for (const auto& [pid, process] : list) {
    if (process.parent == parent && pid != parent) children.push_back(pid);
  }
  return children;
}

// Windows gives an orphan no new parent, but it stays in its supervisor's job. The handle is
// closed at once, since the job would outlive a killed supervisor for as long as it was open.
std::vector<Pid> ListSupervised(Pid supervisor) {
  const Handle job(OpenJobObjectW(JOB_OBJECT_QUERY, FALSE, JobName(supervisor).c_str()));
  return job.is_open() ? ListJobMembers(job.get()) : std::vector<Pid>();
}

fs::path ImageOf(Pid pid) {
  std::wstring path(32768, L'\0');
  DWORD size = path.size();
  if (!QueryFullProcessImageNameW(OpenWith(pid, 0).get(), 0, path.data(), &size)) return {};
  return path.substr(0, size);
}

// A venv's python.exe, and the command that pip makes for a script, both only start another.
bool IsStub(const fs::path& image) {
  std::error_code ignored;
  return _wcsicmp(image.parent_path().filename().c_str(), L"Scripts") == 0 &&
         (fs::exists(image.parent_path().parent_path() / L"pyvenv.cfg", ignored) ||
          fs::exists(image.parent_path().parent_path() / L"python.exe", ignored)) &&
         // Ours starts a whole job, and a venv may also hold a copy of the real interpreter.
         image.stem() != L"hangdog" && !fs::exists(image.parent_path() / L"python3.dll", ignored);
}

}  // namespace

std::unique_ptr<ProcessHandle> ProcessHandle::Open(Pid pid) {
  Handle process = OpenWith(pid, 0);
  return process.is_open() ? std::make_unique<WindowsProcess>(pid, std::move(process)) : nullptr;
}

Pid CurrentPid() { return static_cast<Pid>(GetCurrentProcessId()); }

std::vector<Pid> ListChildren(Pid parent) { return ChildrenIn(*ListProcesses(), parent); }

std::vector<Pid> ListDescendants(Pid root) {
  const std::shared_ptr<const ProcessList> list = ListProcesses(absl::ZeroDuration());
  std::vector<Pid> found = {root};
  const auto add = [&](Pid pid) {
    if (std::ranges::count(found, pid) == 0) found.push_back(pid);
  };
  for (const Pid pid : ListSupervised(root)) {
    if (list->contains(pid) && list->at(pid).parent == 0) add(pid);
  }
  // NOLINTNEXTLINE(modernize-loop-convert): it grows meanwhile.
  for (size_t i = 0; i < found.size(); ++i) std::ranges::for_each(ChildrenIn(*list, found[i]), add);
  found.erase(found.begin());
  return found;
}

bool IsWithin(Pid pid, Pid root) {
  return pid == root || std::ranges::count(ListSupervised(root), pid) > 0 ||
         std::ranges::count(ListDescendants(root), pid) > 0;
}

Pid StartedAs(Pid pid) {
  while (true) {
    const Pid parent = FindListedProcess(pid).value_or(ListedProcess()).parent;
    if (parent == 0) return pid;
    const fs::path image = ImageOf(parent);
    if (image == ImageOf(pid) || !IsStub(image)) return pid;
    pid = parent;
  }
}

ThreadId MainThread(Pid pid) {
  const std::optional<ListedProcess> listed = FindListedProcess(pid, kSamePoll);
  return listed ? listed->threads[0].id : 0;
}

std::optional<Usage> ReadThreadUsage(Pid pid, ThreadId thread) {
  const Handle opened(OpenThread(THREAD_QUERY_LIMITED_INFORMATION, FALSE, thread));
  if (opened.is_open() && static_cast<Pid>(GetProcessIdOfThread(opened.get())) == pid) {
    if (const auto cpu = ExactCpu(QueryThreadCycleTime, opened.get())) return Usage{.cpu = *cpu};
  }
  const std::shared_ptr<const ProcessList> list = ListProcesses(kSamePoll);
  if (!list->contains(pid)) return std::nullopt;
  const std::vector<ListedThread>& threads = list->at(pid).threads;
  const auto found = std::ranges::find(threads, thread, &ListedThread::id);
  return found == threads.end() ? std::nullopt : std::optional(Usage{.cpu = found->cpu});
}

// Windows does not tell which call a thread is blocked in.
std::optional<ThreadWait> DescribeThreadWait(Pid /*pid*/, ThreadId /*thread*/) {
  return std::nullopt;
}

// Windows keeps it only in a private structure in the process's own memory.
fs::path WorkingFolderOf(Pid /*pid*/) { return {}; }

LocalPid LocalPidOf(Pid pid, uint64_t /*inode*/, const fs::path& /*mapped_file*/) { return {pid}; }

Located Locate(LocalPid local) {
  const Handle process = OpenWith(local.pid, 0);
  if (process.is_open()) return {Presence::kFound, local.pid};
  return {GetLastError() == ERROR_ACCESS_DENIED ? Presence::kHidden : Presence::kGone, local.pid};
}

std::optional<ThreadId> LocateThread(Pid /*pid*/, ThreadId local) { return local; }

bool HasMapped(Pid /*pid*/, const fs::path& /*file*/) { return false; }

}  // namespace hangdog::platform
