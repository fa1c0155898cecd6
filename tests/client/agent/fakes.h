// What an Agent needs, all in memory and on a clock that the test moves.
#ifndef HANGDOG_TESTS_CLIENT_AGENT_FAKES_H_
#define HANGDOG_TESTS_CLIENT_AGENT_FAKES_H_

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/agent/agent.h"
#include "client/rank/probe/probe.h"

namespace hangdog::agent {

struct FakeProcess {
  platform::ProcessInfo info;
  std::optional<platform::ExitStatus> exit;
  bool reaped = false;
  // As another user's is.
  bool hidden = false;
  std::map<ThreadId, platform::Usage> threads;
  // Once it has opened its probe. The path has no extension.
  probe::Header* probe = nullptr;
  std::filesystem::path files;

  void Exit(platform::ExitStatus status) {
    info.state = platform::RunState::kExited;
    exit = status;
  }
};

class FakeSystem : public System {
 public:
  static constexpr Pid kRoot = 98;
  static constexpr Pid kAgent = 99;
  static constexpr absl::Time kStart = absl::FromUnixSeconds(1000);

  FakeSystem() {
    Start(kRoot, 1);
    Start(kAgent, kRoot);
  }

  // The pid may be that of a process that has been reaped.
  FakeProcess& Start(Pid pid, Pid parent) {
    auto& process = *(processes_[pid] = std::make_shared<FakeProcess>());
    process.info = {.pid = pid, .parent = parent, .main_thread = pid};
    process.info.usage = {.io_bytes = 0, .writes = platform::Writes()};
    return process;
  }
  FakeProcess& process(Pid pid) { return *processes_.at(pid); }

  void OpenProbe(FakeProcess& process) {
    // calloc, since it leaves most of the two megabytes untouched.
    size_t space = kFileSize + alignof(probe::Header);
    const std::shared_ptr<void> memory(std::calloc(space, 1), std::free);
    void* start = memory.get();
    process.probe = new (std::align(alignof(probe::Header), kFileSize, start, space))
        probe::Header{.magic = probe::kMagic,
                      .pid = process.info.pid,
                      .note_slots = kNoteSlots,
                      .opened_ns = Stamp()};
    process.files = Path("run") / absl::StrCat(process.info.pid, "-", process.probe->opened_ns);
    probes_[Path(process.files) += probe::kFileSuffix] = memory_.emplace_back(memory, start);
  }
  void Note(const FakeProcess& process, std::string_view json) {
    probe::Append(process.probe->note_head, probe::NoteSlots(process.probe, kNoteSlots), Stamp(),
                  json);
  }
  void Record(const FakeProcess& process, const HangdogEvent& event) {
    probe::Append(process.probe->event_head, probe::EventSlots(process.probe, kNoteSlots), Stamp(),
                  {reinterpret_cast<const char*>(&event), sizeof(event)});
  }

  absl::Time Now() override { return now; }
  Pid CurrentPid() override { return kAgent; }
  std::string HostName() override { return host; }
  bool TakeStopSignal() override { return false; }
  void TellParent(const std::string& line) override { told_parent.push_back(line); }

  std::unique_ptr<platform::ProcessHandle> OpenProcess(Pid pid) override {
    return Exists(pid) ? std::make_unique<Handle>(processes_[pid], signals) : nullptr;
  }
  LocalPid LocalPidOf(Pid pid, uint64_t /*pid_namespace*/, const Path& /*file*/) override {
    return {pid};
  }
  platform::Located Locate(LocalPid local) override {
    using enum platform::Presence;
    return {!Exists(local.pid) ? kGone : process(local.pid).hidden ? kHidden : kFound, local.pid};
  }
  std::optional<ThreadId> LocateThread(Pid /*pid*/, ThreadId local) override { return local; }
  Pid StartedAs(Pid pid) override { return pid; }
  bool IsWithin(Pid pid, Pid root) override {
    while (pid != root && Exists(pid)) pid = process(pid).info.parent;
    return pid == root;
  }
  bool HasMapped(Pid pid, const Path& file) override {
    return process(pid).files.stem() == file.stem();
  }
  std::vector<Pid> ListChildren(Pid parent) override {
    std::vector<Pid> children;
    for (const auto& [pid, process] : processes_) {
      if (!process->reaped && process->info.parent == parent) children.push_back(pid);
    }
    return children;
  }
  std::optional<Pid> FindListener(int port) override {
    return listeners.contains(port) ? std::optional(listeners[port]) : std::nullopt;
  }

  Path WorkingFolderOf(Pid /*pid*/) override { return {}; }
  std::string SignalName(int signal) override { return signal_names.at(signal); }
  std::optional<platform::Usage> ReadThreadUsage(Pid pid, ThreadId thread) override {
    const auto& threads = process(pid).threads;
    return threads.contains(thread) ? std::optional(threads.at(thread)) : std::nullopt;
  }
  std::vector<std::string> OutputPaths(Pid /*pid*/) override { return {}; }
  std::vector<platform::WrittenFile> ListWrittenFiles(Pid /*pid*/) override { return {}; }
  std::vector<platform::StorageWait> ListStorageWaits(
      Pid /*pid*/, const std::vector<std::string>& /*outputs*/) override {
    return {};
  }
  bool CanListConnections(Pid /*pid*/) override { return can_list_connections; }
  std::vector<platform::Connection> ListConnections(const std::vector<Pid>& /*pids*/) override {
    return {};
  }
  bool AddResources(v1::WatchRequest& /*report*/, absl::Time /*now*/) override {
    return memory_is_steady;
  }
  std::future<v1::StackReply> StartStacks(const v1::StackRequest& request,
                                          std::vector<StackTarget> targets) override {
    stack_targets = std::move(targets);
    v1::StackReply reply;
    reply.set_request_id(request.id());
    std::promise<v1::StackReply> promise;
    promise.set_value(std::move(reply));
    return promise.get_future();
  }

  std::vector<Path> ListFolder(const Path& /*folder*/) override {
    std::vector<Path> paths;
    paths.reserve(probes_.size());
    for (const auto& [path, memory] : probes_) paths.push_back(path);
    if (after_listing) std::exchange(after_listing, nullptr)();
    return paths;
  }
  absl::StatusOr<std::unique_ptr<platform::MappedFile>> MapFile(const Path& path) override {
    return std::make_unique<Mapping>(probes_.at(path).get());
  }
  std::optional<std::string> ReadFile(const Path& path) override {
    return files.contains(path) ? std::optional(files[path]) : std::nullopt;
  }
  void RemoveFile(const Path& path) override {
    files.erase(path);
    probes_.erase(path);
  }
  std::optional<std::string> ReadJobFile(const Path& path) override { return ReadFile(path); }
  void RemoveJobFile(const Path& path) override { files.erase(path); }

  absl::Time now = kStart;
  std::string host = "host0";
  bool memory_is_steady = false;
  bool can_list_connections = true;
  // Runs once, in the middle of a poll.
  std::function<void()> after_listing;
  std::map<int, Pid> listeners;
  std::map<int, std::string> signal_names = {{9, "SIGKILL"}};
  std::map<Path, std::string> files = {{Path("run") / "notice-pending", ""}};

  // What the agent has done. A signal is listed, as ("kill", 101), and has no effect.
  using Signals = std::vector<std::pair<std::string, Pid>>;
  Signals signals;
  std::vector<std::string> told_parent;
  std::vector<StackTarget> stack_targets;

 private:
  static constexpr uint32_t kNoteSlots = 512;
  static constexpr size_t kFileSize = probe::FileSize(kNoteSlots + probe::kEventSlots);

  class Handle final : public platform::ProcessHandle {
   public:
    Handle(std::shared_ptr<FakeProcess> process, Signals& signals)
        : process_(std::move(process)), signals_(signals) {}

    std::optional<platform::ProcessInfo> Read() const override {
      return process_->reaped || process_->hidden ? std::nullopt : std::optional(process_->info);
    }
    std::optional<platform::ExitStatus> Exit() const override { return process_->exit; }
    void Interrupt() const override { Send("interrupt"); }
    void Suspend() const override { Send("suspend"); }
    void Kill() const override { Send("kill"); }

   private:
    void Send(const char* signal) const {
      if (!process_->reaped) signals_.emplace_back(signal, process_->info.pid);
    }

    std::shared_ptr<FakeProcess> process_;
    Signals& signals_;
  };

  class Mapping final : public platform::MappedFile {
   public:
    explicit Mapping(void* start) : bytes_(static_cast<std::byte*>(start), kFileSize) {}
    std::span<std::byte> bytes() const override { return bytes_; }

   private:
    std::span<std::byte> bytes_;
  };

  bool Exists(Pid pid) const { return processes_.contains(pid) && !processes_.at(pid)->reaped; }

  // Just before `now`, and rising, since the agent merges the two rings by their times.
  int64_t Stamp() { return stamp_ = std::max(stamp_ + 1, absl::ToUnixNanos(now) - 100'000); }

  std::map<Pid, std::shared_ptr<FakeProcess>> processes_;
  std::map<Path, std::shared_ptr<void>> probes_;
  // A mapping outlives its file.
  std::vector<std::shared_ptr<void>> memory_;
  int64_t stamp_ = 0;
};

// Has each report answered at once.
class FakeLink final : public CoordinatorLink {
 public:
  explicit FakeLink(Exchange exchange) : exchange_(std::move(exchange)) {}

  void Send(v1::WatchRequest report) override { answer_ = exchange_(report); }
  std::optional<Answer> Receive(absl::Duration /*timeout*/) override { return std::move(answer_); }

 private:
  Exchange exchange_;
  Answer answer_;
};

class FakeAnnouncer final : public Announcer {
 public:
  void Announce(const v1::IncidentUpdate& update) override {
    lines.push_back(update.incident().summary());
  }
  void Announce(const v1::RunEvent& event) override { lines.push_back(event.text()); }
  void Tell(const std::string& text) override { lines.push_back(text); }
  void Notice(std::string_view text) override { lines.emplace_back(text); }
  void NoticeSpeed(const std::string& /*topic*/, const std::string& text) override { Notice(text); }
  void SaveTraces(std::vector<v1::Trace> saved) override { traces = std::move(saved); }
  void CommandExited() override {}
  void Conclude(bool /*saw_rank*/, bool /*command_failed*/, bool /*raised*/) override {}
  void Summarize(const v1::RunOrder& order) override {
    if (!order.summary_text().empty()) lines.push_back(order.summary_text());
  }

  std::vector<std::string> lines;
  std::vector<v1::Trace> traces;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_TESTS_CLIENT_AGENT_FAKES_H_
