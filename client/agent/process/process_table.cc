#include "client/agent/process/process_table.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "client/agent/events/host_groups.h"
#include "client/rank/probe/layout.h"
#include "common/base/timings.h"
#include "common/text/format.h"
#include "proto/util/store.h"

namespace hangdog::agent {
namespace {

constexpr absl::Duration kConnectionsPeriod = absl::Milliseconds(500);
constexpr absl::Duration kMaxStartup = absl::Seconds(20);
// Any process is kept this long after its exit, and one with a probe for longer.
constexpr absl::Duration kJustExited = absl::Seconds(2);

const v1::Membership& LastMembership(const WatchedProcess& process) {
  const auto& logs = process.log().memberships();
  return logs.empty() ? v1::Membership::default_instance() : logs.back().membership();
}

bool SameLaunch(const v1::LaunchSlot& a, const v1::LaunchSlot& b) {
  return a.launch() != 0 && a.launch() == b.launch() && a.launcher_pid() == b.launcher_pid();
}

// A process that hangdog run waits for, if it is a rank.
bool IsLiveBelow(const WatchedProcess& process, Pid root) {
  return !process.exited() && process.supervised() && process.pid() != root;
}

}  // namespace

void ProcessTable::Poll(absl::Time now) {
  const bool after_gap = now - std::exchange(polled_, now).value_or(now) > kTimings.max_poll_gap;
  OpenNewProbes();
  bool has_exit_without_probe = false;
  for (auto& [id, process] : processes_) {
    if (after_gap) process.NoteGap(now);
    Read(process, now);
    has_exit_without_probe |= process.exited() && !process.has_probe();
  }
  // That one may have opened its probe since the folder was listed, to note its exception.
  if (has_exit_without_probe) {
    for (WatchedProcess* process : OpenNewProbes()) Read(*process, now);
  }
  if (std::erase_if(processes_, [](const auto& entry) { return entry.second.hidden(); }) > 0) {
    NoteHiddenProcess();
  }
  InheritSlots();
  CompareCalls();
  MeasureActivity(now);
  InheritProgress(now);
  FindPortOwners();
  std::erase_if(processes_, [&](const auto& entry) { return IsOutdated(entry.second); });
}

std::vector<WatchedProcess*> ProcessTable::OpenNewProbes() {
  ProcessFinder::NewProbes probes = finder_.OpenNewProbes();
  for (const std::string& reason : probes.unreadable_files) {
    options_.notice("a process runs unwatched, since its probe's file cannot be read: " + reason);
  }
  if (probes.has_hidden_process) NoteHiddenProcess();
  return std::move(probes.owners);
}

void ProcessTable::NoteHiddenProcess() {
  has_unwatched_process_ = true;
  options_.notice(
      "part of the job runs unwatched, since its processes cannot be seen from here. Start "
      "hangdog run in the same container as they, and as the same user.");
}

void ProcessTable::Read(WatchedProcess& process, absl::Time now) {
  for (const TimedNote& note : process.Poll(now)) Apply(process, note);
  if (IsCurrent(process) && (process.log().is_rank() || process.has_steps())) has_seen_rank_ = true;
}

bool ProcessTable::HasOnlyNewCalls() const {
  bool has_ranks = false;
  for (const auto& [id, process] : processes_) {
    if (process.exited()) continue;
    if (process.HasNewNotes() || (process.is_rank() && !process.HasNewEvents())) return false;
    has_ranks = has_ranks || process.is_rank();
  }
  return has_ranks;
}

void ProcessTable::PollRings(absl::Time now) {
  // A longer gap is left for Poll to find.
  if (now - polled_.value_or(now) <= kTimings.max_poll_gap) polled_ = now;
  for (auto& [id, process] : processes_) {
    if (process.exited() || !process.is_rank()) continue;
    for (const TimedNote& note : process.PollRings(now)) Apply(process, note);
  }
  CompareCalls();
}

// One full disk can leave one rank with no ring and another with half of one. The first tells the
// user itself.
bool ProcessTable::TakePendingNotice() {
  const std::filesystem::path pending = options_.run_dir / probe::kNoticePendingFile;
  if (system_.ReadFile(pending)) {
    system_.RemoveFile(pending);
    took_pending_notice_ = true;
  }
  // Where the folder has been emptied, nobody has told.
  return took_pending_notice_ || !system_.ReadFile(options_.run_dir / probe::kAgentPidFile);
}

void ProcessTable::Apply(const WatchedProcess& author, const TimedNote& timed) {
  const v1::Note& note = timed.note;
  const auto child_of = [&](const v1::Note::ChildStatus& status) {
    return FindProcess(processes_, {status.pid(), author.local_pid().pid_namespace});
  };
  if (note.has_notice()) {
    options_.notice(note.notice());
  } else if (note.has_blind()) {
    has_unwatched_process_ = true;
    if (TakePendingNotice()) {
      options_.notice(absl::StrCat("part of the job is no longer watched: ", note.blind()));
    }
  } else if (note.has_child_started()) {
    finder_.AddChild(author, note.child_started(), timed.time);
  } else if (note.has_launch_closed()) {
    v1::LaunchSlot closed;
    closed.set_launcher_pid(author.pid());
    closed.set_launch(note.launch_closed().launch());
    for (auto& [id, process] : processes_) {
      if (!SameLaunch(closed, process.known().slot())) continue;
      process.known().mutable_slot()->set_size(note.launch_closed().size());
    }
  } else if (note.has_child_signalled()) {
    if (WatchedProcess* child = child_of(note.child_signalled())) {
      child->NoteToldToEnd(note.child_signalled().signal(), timed.time);
    }
  } else if (WatchedProcess* child = child_of(note.child_exited())) {
    const auto& exited = note.child_exited();
    child->NoteExit(exited.signal() != 0 ? platform::ExitStatus{.signal = exited.signal()}
                                         : platform::FromExitCode(exited.code()),
                    timed.time);
    if (child->known().has_slot()) child->known().mutable_slot()->set_collected(true);
  }
}

// A launcher may start each rank through a shell, which then stands between them.
void ProcessTable::InheritSlots() {
  for (auto& [id, process] : processes_) {
    if (!process.log().is_rank() || process.known().has_slot() || process.exited()) continue;
    WatchedProcess* parent = FindProcess(processes_, {process.parent()});
    if (parent == nullptr || parent->has_probe() || !parent->known().has_slot()) continue;
    *process.known().mutable_slot() = parent->known().slot();
    parent->known().clear_slot();
  }
}

void ProcessTable::CompareCalls() {
  std::vector<MembershipLog*> all;
  std::vector<MembershipLog*> current;
  for (auto& [id, process] : processes_) {
    const bool is_current = *polled_ - process.exited().value_or(*polled_) <= kJustExited;
    for (MembershipLog& log : process.log().memberships()) {
      all.push_back(&log);
      if (is_current) current.push_back(&log);
    }
  }
  ResolveCommunicators(all);
  agent::CompareCalls(current);
}

void ProcessTable::MeasureActivity(absl::Time now) {
  absl::flat_hash_set<Pid> ranks = {system_.CurrentPid()};
  absl::flat_hash_set<int> store_ports;
  std::vector<Pid> quiet;
  for (const auto& [id, process] : processes_) {
    if (!process.is_rank() && process.MayBeStalling(now)) {
      std::ranges::copy(process.TreePids(), std::back_inserter(quiet));
    }
    if (process.exited() || !process.is_rank()) continue;
    ranks.insert(process.pid());
    store_ports.insert(StorePort(LastMembership(process).store()));
    if (!process.made_calls()) std::ranges::copy(process.TreePids(), std::back_inserter(quiet));
  }
  // Listing sockets is the costliest part of a poll, so it is done less often.
  std::optional<std::vector<platform::Connection>> connections;
  if (!quiet.empty() && now - connections_listed_ >= kConnectionsPeriod) {
    connections_listed_ = now;
    connections = system_.ListConnections(quiet);
    // Ranks that wait for the store keep asking it.
    std::erase_if(*connections, [&](const platform::Connection& connection) {
      return store_ports.contains(connection.local_port) ||
             store_ports.contains(connection.remote_port);
    });
  }
  for (auto& [id, process] : processes_) {
    const auto owner = processes_.find(process.known().owner_id());
    // A worker counts towards its owner for as long as it has one.
    const bool has_owner = owner != processes_.end() && !owner->second.exited();
    if (has_owner || !(process.has_probe() || process.is_rank())) continue;
    process.MeasureActivity(now, ranks, connections ? &*connections : nullptr);
  }
}

// A process that has trained may go on to start other trainings, which are judged by themselves.
void ProcessTable::InheritProgress(absl::Time now) {
  for (auto& [id, process] : processes_) {
    if (!process.MayBeStalling(now)) continue;
    for (const auto& [other_id, other] : processes_) {
      // As under Lightning, where rank 0 starts the others.
      const bool is_peer = process.log().is_rank() && other.log().is_rank() &&
                           LastMembership(other).store() == LastMembership(process).store();
      if (other_id <= id || other.exited() || is_peer || !(other.is_rank() || other.has_steps()) ||
          !system_.IsWithin(other.pid(), process.pid())) {
        continue;
      }
      process.log().steps().NoteProgress(other.trains() ? now : other.log().steps().progress());
    }
  }
}

void ProcessTable::FindPortOwners() {
  for (auto& [id, process] : processes_) {
    const v1::Membership& membership = LastMembership(process);
    const int port = StorePort(membership.store());
    const bool just_failed = membership.phase() == v1::PHASE_JOIN_FAILED &&
                             *polled_ - process.exited().value_or(*polled_) < kJustExited;
    if (!just_failed || port == 0 || !membership.port_owner().empty()) continue;
    if (const auto listener = system_.FindListener(port)) {
      const auto info = *listener != 0 ? system_.ReadProcess(*listener) : std::nullopt;
      process.log().memberships().back().SetPortOwner(
          info ? absl::StrCat(ValidUtf8(info->name), " (pid ", *listener, ")")
               : "another user's process");
    }
  }
}

bool ProcessTable::IsOutdated(const WatchedProcess& process) const {
  const std::optional<absl::Time>& exited = process.exited();
  if (!exited || *polled_ - *exited < kJustExited) return false;
  if (!process.is_rank() && !process.has_probe()) return true;
  if (*polled_ - *exited < kTimings.keep_dead) return false;
  const auto is_dead_successor = [&](const WatchedProcess& other) {
    return other.is_rank() && other.exited() && other.id() > process.id() &&
           LastMembership(other).rank() == LastMembership(process).rank();
  };
  if (options_.has_other_hosts && process.is_rank() &&
      std::ranges::none_of(std::views::values(processes_), is_dead_successor)) {
    return false;
  }
  // A rank is needed for as long as a peer might come to wait for it.
  const auto is_live_peer = [&](const WatchedProcess& other) {
    return !other.exited() && other.is_rank() && other.started() < *exited &&
           (SameLaunch(other.known().slot(), process.known().slot()) ||
            LastMembership(other).store() == LastMembership(process).store());
  };
  return !process.is_rank() || std::ranges::none_of(std::views::values(processes_), is_live_peer);
}

void ProcessTable::BeginAttempt() {
  if (!processes_.empty()) first_current_id_ = processes_.rbegin()->first + 1;
  for (auto& [id, process] : processes_) {
    if (process.exited() && process.has_probe()) process.ReleaseFiles();
  }
  std::erase_if(processes_, [](const auto& entry) { return entry.second.exited().has_value(); });
  has_seen_rank_ = false;
}

void ProcessTable::Summarize(absl::Time now, v1::WatchRequest& report) const {
  for (const auto& [id, process] : processes_) {
    if (IsCurrent(process) && (process.has_probe() || process.is_rank() || process.is_worker())) {
      *report.add_processes() = process.Summarize(now);
    }
  }
}

void ProcessTable::NoteExit(Pid pid, platform::ExitStatus status, absl::Time now) {
  if (WatchedProcess* process = FindProcess(processes_, {pid})) process->NoteExit(status, now);
}

bool ProcessTable::HasRaised() const {
  return std::ranges::any_of(std::views::values(processes_),
                             [](const WatchedProcess& process) { return process.log().raised(); });
}

bool ProcessTable::HasUnwatchedProcess() const {
  return has_unwatched_process_ || !system_.ReadFile(options_.run_dir / probe::kNoticePendingFile);
}

std::vector<Pid> ProcessTable::LiveRanks() const {
  std::vector<Pid> pids;
  for (const auto& [id, process] : processes_) {
    if (process.is_rank() && IsLiveBelow(process, options_.root)) pids.push_back(process.pid());
  }
  return pids;
}

bool ProcessTable::HasLiveRanks() const {
  return std::ranges::any_of(std::views::values(processes_), [&](const WatchedProcess& process) {
    // RANK is inherited by helpers too, so it counts only for as long as a start can take.
    const bool meant_as_rank = process.log().hello().has_environment_rank() && !has_seen_rank_ &&
                               *polled_ - process.started() < kMaxStartup;
    return IsLiveBelow(process, options_.root) && (process.is_rank() || meant_as_rank);
  });
}

}  // namespace hangdog::agent
