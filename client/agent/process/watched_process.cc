#include "client/agent/process/watched_process.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/agent/events/user_code.h"
#include "client/platform/system.h"
#include "client/stacks/readers.h"
#include "common/base/timings.h"

namespace hangdog::agent {

WatchedProcess::WatchedProcess(System& system, FoundProcess found)
    : system_(system),
      id_(found.id),
      pid_(found.pid),
      started_as_(pid_),
      local_(found.local),
      located_(found.handle != nullptr || local_.pid_namespace == 0),
      supervised_(found.supervised),
      handle_(std::move(found.handle)),
      first_folder_(handle_ != nullptr ? system.WorkingFolderOf(pid_) : std::filesystem::path()),
      started_(found.started),
      own_files_(found.run_dir / "no-probe") {}

bool WatchedProcess::IsKnownAs(LocalPid local) const {
  if (local.pid_namespace != 0) return local == local_;
  return located_ && (local.pid == pid_ || local.pid == started_as_);
}

ThreadId WatchedProcess::OurThread(ThreadId local) {
  if (local_.pid_namespace == 0) return local;
  const auto [entry, is_new] = our_threads_.try_emplace(local);
  if (is_new) entry->second = system_.LocateThread(pid_, local).value_or(0);
  return entry->second;
}

std::filesystem::path WatchedProcess::OwnFile(const char* suffix) const {
  return std::filesystem::path(own_files_).replace_extension(suffix);
}

void WatchedProcess::ReplaceStub(Pid pid) {
  if (pid == pid_) return;
  pid_ = pid;
  if (stub_ == nullptr) stub_ = std::move(handle_);
  handle_ = system_.OpenProcess(pid);
}

void WatchedProcess::Attach(LocalPid local, std::shared_ptr<ProbeFile> file,
                            std::filesystem::path path) {
  if (file_ != nullptr) {
    ReleaseFiles();
    log_ = std::make_unique<ProcessLog>();
  }
  local_ = local;
  our_threads_.clear();
  has_probe_ = true;
  own_files_.replace_filename(absl::StrCat(file->pid(), "-", absl::ToUnixNanos(file->opened())));
  file_ = std::move(file);
  file_path_ = std::move(path);
}

std::vector<TimedNote> WatchedProcess::ReadRings(absl::Time now) {
  std::vector<TimedNote> for_others;
  const uint64_t calls_before = log_->call_events();
  if (file_ != nullptr) {
    // Events first, so that the definitions that they refer to are all among the notes.
    const Drained events = file_->DrainEvents();
    for_others = log_->Apply(file_->DrainNotes(), events);
    log_->Update(file_->steps());
    const auto before = std::exchange(liveness_, file_->liveness());
    new_stack_ = liveness_.progress != before.progress;
    if (liveness_.site != before.site) line_reached_ = now;
  }
  made_calls_ = log_->call_events() != calls_before;
  if (made_calls_ || new_stack_) last_moved_ = now;
  return for_others;
}

std::vector<TimedNote> WatchedProcess::PollRings(absl::Time now) {
  std::vector<TimedNote> for_others = ReadRings(now);
  if (made_calls_) activity_.NoteCalls(now);
  return for_others;
}

std::vector<TimedNote> WatchedProcess::Poll(absl::Time now) {
  // In this order, a process that is found dead has had all its last events read.
  const auto info = handle_ != nullptr ? handle_->Read() : std::nullopt;
  const std::optional<absl::Time> earlier_heartbeat = liveness_.heartbeat;
  std::vector<TimedNote> for_others = ReadRings(now);
  const bool cannot_be_read = !info && !exited_ && handle_ != nullptr &&
                              system_.Locate({pid_}).presence == platform::Presence::kHidden;
  if (cannot_be_read || (last_trace_read_ && liveness_.heartbeat > earlier_heartbeat)) {
    hidden_ = true;
    ReleaseFiles();
    return for_others;
  }
  if (!info && known_.has_slot()) known_.mutable_slot()->set_collected(true);
  if (exited_ || !info || info->state == platform::RunState::kExited) {
    HandleExit(now);
    // Until it is reaped, its handle tells whether its launcher has noticed.
    if (!info) handle_.reset();
    return for_others;
  }

  info_ = *info;
  const bool stopped =
      info_.state == platform::RunState::kStopped || info_.state == platform::RunState::kTraced;
  if (stopped || now - liveness_.heartbeat.value_or(now) > kTimings.heartbeat_timeout) {
    frozen_since_ = frozen_since_.value_or(stopped ? now : now - kTimings.heartbeat_timeout);
  } else if (std::exchange(frozen_since_, std::nullopt)) {
    watched_since_ = now;
  }
  return for_others;
}

void WatchedProcess::HandleExit(absl::Time now) {
  // It may have run, and opened its probe, since this poll began.
  if (!exited_) exited_ = system_.Now();
  if (!exit_status_ && handle_ != nullptr) exit_status_ = handle_->Exit();
  if (file_ == nullptr) return;
  if (!std::exchange(last_trace_read_, true)) ReadLastTrace();
  // With no exit status to vouch for its end, a heartbeat may yet disprove it.
  const bool stays_silent = 2 * (now - *exited_) >= kTimings.heartbeat_timeout;
  if (exit_status_ || !liveness_.heartbeat || stays_silent) ReleaseFiles();
}

void WatchedProcess::ReleaseFiles() {
  // Windows does not remove a file that is mapped.
  file_.reset();
  for (const auto& path : {file_path_, OwnFile("trace"), OwnFile("stacks")})
    system_.RemoveFile(path);
}

void WatchedProcess::ReadLastTrace() {
  const std::string trace = system_.ReadFile(OwnFile("trace")).value_or("");
  size_t fatal = trace.rfind("Fatal Python error");
  // Python writes this for the exceptions that native code goes on to catch, too.
  if (fatal == std::string::npos && exit_status_ && exit_status_->signal != 0) {
    fatal = trace.rfind("Windows fatal exception");
  }
  if (fatal == std::string::npos) return;
  const std::string_view last = std::string_view(trace).substr(fatal);
  aborted_ = last.starts_with("Fatal Python error: Aborted");
  const auto threads = stacks::ParseFaulthandlerDump(last);
  if (!threads.empty()) fatal_frames_ = threads.front().frames();
  MarkUserCode(log_->library_roots(), fatal_frames_);
}

void WatchedProcess::MeasureActivity(absl::Time now, const absl::flat_hash_set<Pid>& ranks,
                                     const std::vector<platform::Connection>* connections) {
  if (exited_ || hidden_) return;
  if (made_calls_) activity_.NoteCalls(now);
  // A rank that makes calls is plainly working, so it is measured less often.
  if (made_calls_ && !activity_.IsLoadDue(now)) return;
  const ProcessTree tree = ReadProcessTree(system_, info_, ranks);
  if ((is_rank() || has_steps()) && activity_.IsLoadDue(now)) {
    sees_traffic_ = system_.CanListConnections(pid_);
    activity_.MeasureLoad(tree, now);
  }
  std::vector<ThreadId> own_threads = OwnThreads();
  for (ThreadId& thread : own_threads) thread = OurThread(thread);
  saves_.Measure(tree, own_threads, now);
  // A thread that stays in one write may be on a dead mount.
  const bool writes = saves_.last_save() == now && saves_.use() == StorageUse::kNone;
  if (writes || log_->in_debugger()) log_->steps().NoteProgress(now);
  if (made_calls_) return;

  ActivityMeter::Context context = {
      .ignored_threads = own_threads, .new_stack = new_stack_, .connections = connections};
  MembershipLog* membership = log_->is_rank() ? &log_->memberships().back() : nullptr;
  std::vector<WaitingThread> waiting;
  if (membership != nullptr) {
    waiting = membership->WaitingThreads();
    context.groups = static_cast<int>(membership->Groups().size());
  }
  for (const auto& [thread, inferred] : waiting) {
    (inferred ? context.maybe_waiting : context.ignored_threads).push_back(OurThread(thread));
  }
  const std::vector<ThreadId> computing = activity_.Measure(tree, context, saves_, now);
  for (const auto& [thread, inferred] : waiting) {
    if (std::ranges::count(computing, OurThread(thread)) > 0) membership->RestartWait(thread, now);
  }
}

bool WatchedProcess::MayBeStalling(absl::Time now) const {
  return !exited_ && has_steps() && now - log_->steps().progress() > kTimings.idle;
}

void WatchedProcess::NoteExit(platform::ExitStatus status, absl::Time time) {
  exit_status_ = status;
  exited_ = std::min(exited_.value_or(time), time);
}

void WatchedProcess::NoteToldToEnd(int signal, absl::Time time) {
  told_to_end_ = told_to_end_.value_or(time);
  signals_sent_.insert(signal);
}

bool WatchedProcess::GilHeld(absl::Time now) const {
  return !exited_ && !frozen_since_ &&
         now - std::max(liveness_.tick.value_or(now), watched_since_) > kTimings.heartbeat_timeout;
}

std::vector<ThreadId> WatchedProcess::OwnThreads() const {
  std::vector<ThreadId> threads = {liveness_.heartbeat_thread, log_->own_thread()};
  std::erase(threads, 0);
  return threads;
}

bool WatchedProcess::HasBackgroundThread() const {
  std::vector<int32_t> threads = log_->non_daemon_threads();
  std::erase(threads, local_.pid_namespace == 0 ? info_.main_thread : local_.pid);
  if (log_->is_rank()) {
    for (const auto& waiting : log_->memberships().back().WaitingThreads()) {
      std::erase(threads, waiting.id);
    }
  }
  return !threads.empty();
}

v1::Activity WatchedProcess::DescribeActivity(absl::Time now) const {
  const auto seconds_since = [&](absl::Time time) {
    return std::max(0.0, absl::ToDoubleSeconds(now - std::max(time, watched_since_)));
  };
  v1::Activity activity;
  activity.set_idle_seconds(seconds_since(activity_.last_work()));
  activity.set_polling_seconds(seconds_since(activity_.last_effort()));
  activity.set_network_idle_seconds(seconds_since(activity_.last_traffic()));
  activity.set_same_line_seconds(seconds_since(std::max(line_reached_, started_)));
  activity.set_sign(activity_.sign());
  if (frozen_since_) activity.set_frozen_seconds(std::max(1e-3, seconds_since(*frozen_since_)));
  activity.set_stopped(info_.state == platform::RunState::kStopped);
  activity.set_in_debugger(log_->in_debugger() || info_.state == platform::RunState::kTraced);
  activity.set_gil_held(GilHeld(now));
  activity.set_partly_measured(!info_.usage.io_bytes || !sees_traffic_);
  if (saves_.last_save()) activity.set_saving_seconds_ago(seconds_since(*saves_.last_save()));
  // A daemon thread or a child that has saved so lately may only be pausing.
  activity.set_has_background_thread(HasBackgroundThread() || now - saves_.last_background_save() <
                                                                  kTimings.max_pause_in_save);
  return activity;
}

v1::Process WatchedProcess::Summarize(absl::Time now) const {
  v1::Process process = known_;
  process.set_id(id_);
  process.set_pid(pid_);
  process.set_age_seconds(absl::ToDoubleSeconds(now - started_));
  *process.mutable_last_seen() = log_->definitions().Site(liveness_.site);
  log_->Summarize({.now = now,
                   .watched_since = watched_since_,
                   .last_moved = last_moved_,
                   .gil_held = GilHeld(now),
                   .over = exited_.has_value()},
                  process);
  process.set_parent_pid(parent());

  const int signal = exit_status_ ? exit_status_->signal : 0;
  // A process that was already dying of something else was not ended by that signal.
  if (told_to_end_ &&
      (signal == 0 || signals_sent_.contains(signal) || signals_sent_.contains(0))) {
    process.set_told_to_end_seconds_ago(absl::ToDoubleSeconds(now - *told_to_end_));
  }
  if (!exited_) {
    *process.mutable_activity() = DescribeActivity(now);
    process.set_cpu_cores(activity_.cpu_cores());
    return process;
  }
  v1::Exit& exit = *process.mutable_exit();
  exit.set_seconds_ago(absl::ToDoubleSeconds(now - *exited_));
  *exit.mutable_frames() = fatal_frames_;
  if (signal != 0) {
    exit.set_signal(system_.SignalName(signal));
  } else if (platform::kWindows && aborted_) {
    // Its C runtime turns that signal into a plain exit, with status 3.
    exit.set_signal("SIGABRT");
  } else if (exit_status_) {
    exit.set_code(exit_status_->code);
  }
  return process;
}

v1::Trace WatchedProcess::DescribeTrace(int spans, absl::Time now, absl::Time wall) const {
  const absl::Time end = exited_.value_or(now);
  v1::Trace trace = log_->spans().Describe(spans, log_->definitions(), end, wall - (now - end));
  trace.set_pid(pid_);
  if (log_->is_rank()) trace.set_rank(log_->memberships().back().membership().rank());
  return trace;
}

StackTarget WatchedProcess::AsStackTarget(absl::Time now) const {
  return {.process = Summarize(now),
          .file = file_,
          .library_roots = log_->library_roots(),
          .own_threads = {liveness_.heartbeat_thread, log_->own_thread()},
          .stacks_path = OwnFile("stacks"),
          .trace_path = OwnFile("trace"),
          .folder = first_folder_};
}

}  // namespace hangdog::agent
