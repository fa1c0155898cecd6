#include "client/agent/process/process_table.h"

#include <algorithm>
#include <chrono>
#include <ranges>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "client/agent/events/host_groups.h"
#include "client/agent/process/save_meter.h"
#include "client/platform/files.h"
#include "client/platform/network.h"
#include "client/platform/system.h"
#include "client/rank/probe/untold.h"
#include "common/text/words.h"
#include "proto/util/store.h"

namespace hangdog::agent {
namespace {

// A longer gap between two looks means that the agent was stopped or starved, or the machine
// asleep. The ranks probably were too, so that time does not count against them.
constexpr absl::Duration kDisturbance = absl::Seconds(2);
constexpr absl::Duration kConnectionsPeriod = absl::Milliseconds(500);
constexpr absl::Duration kLongestStart = absl::Seconds(20);
constexpr absl::Duration kKeepTheDead = absl::Seconds(30);
constexpr absl::Duration kKeepTheUnremarkable = absl::Seconds(2);

const v1::Membership& LastMembership(const WatchedProcess& process) {
  const auto& logs = process.log().memberships();
  return logs.empty() ? v1::Membership::default_instance() : logs.back().membership();
}

bool SameLaunch(const v1::LaunchSlot& a, const v1::LaunchSlot& b) {
  return a.launch() != 0 && a.launch() == b.launch() && a.launcher_pid() == b.launcher_pid();
}

// On Windows a virus scanner may keep a new file to itself for a moment.
bool MayBeWithScanner(const std::filesystem::path& path) {
  std::error_code error;
  const auto written = std::filesystem::last_write_time(path, error);
  return platform::kWindows && !error &&
         written > std::filesystem::file_time_type::clock::now() - std::chrono::seconds(5);
}

std::string DescribeListener(platform::Pid pid) {
  const auto handle = pid == 0 ? nullptr : platform::ProcessHandle::Open(pid);
  const auto info = handle ? handle->Read() : std::nullopt;
  return info ? absl::StrCat(ValidUtf8(info->name), " (pid ", pid, ")") : "another user's process";
}

}  // namespace

std::vector<std::string> ProcessTable::Refresh(absl::Time now) {
  std::vector<std::string> notices;
  const bool disturbed = now - std::exchange(last_refresh_, now).value_or(now) > kDisturbance;
  OpenNewProbes(notices);
  for (auto& [id, process] : processes_) {
    if (disturbed) process.NoteDisturbance(now);
    for (const TimedNote& note : process.Refresh(now)) Apply(process, note, notices);
    has_seen_rank_ = has_seen_rank_ || process.log().is_rank();
  }
  if (std::erase_if(processes_, [](const auto& entry) { return entry.second.hidden(); }) > 0) {
    NoteHiddenProcess(notices);
  }
  if (std::exchange(has_spared_ranks_, false)) {
    notices.emplace_back(
        "the ranks that another service started are left running. To have them ended, put "
        "hangdog run inside the command that it starts.");
  }
  InheritSlots();
  NumberCommunicators();
  CompareCalls();
  MeasureActivity(now);
  FindPortOwners();
  std::erase_if(processes_, [&](const auto& entry) { return IsOutdated(entry.second, now); });
  return notices;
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

std::vector<std::string> ProcessTable::Skim(absl::Time now) {
  std::vector<std::string> notices;
  // A longer gap is left for Refresh to find.
  if (now - last_refresh_.value_or(now) <= kDisturbance) last_refresh_ = now;
  for (auto& [id, process] : processes_) {
    if (process.exited() || !process.is_rank()) continue;
    for (const TimedNote& note : process.Skim(now)) Apply(process, note, notices);
  }
  NumberCommunicators();
  CompareCalls();
  return notices;
}

WatchedProcess* ProcessTable::Find(platform::LocalPid local) {
  for (auto& [id, process] : std::views::reverse(processes_)) {
    if (process.IsKnownAs(local)) return &process;
  }
  return nullptr;
}

WatchedProcess* ProcessTable::Add(platform::LocalPid local, platform::Located located,
                                  absl::Time started,
                                  const std::function<bool(platform::Pid)>& is_the_one) {
  Sighting sighting = {.local = local, .pid = located.pid};
  if (located.presence == platform::Presence::kFound) {
    sighting.handle = platform::ProcessHandle::Open(located.pid);
    sighting.supervised = platform::IsWithin(located.pid, root_);
    if (sighting.handle != nullptr && !sighting.supervised && !is_the_one(located.pid)) {
      const auto info = sighting.handle->Read();
      if (info && info->state != platform::RunState::kExited) return nullptr;
      sighting.handle.reset();
    }
  } else {
    // A process is missed only from a namespace in which others have been found.
    const auto is_neighbour = [&](const WatchedProcess& other) {
      return other.local_pid().pid_namespace == local.pid_namespace && other.handle() != nullptr;
    };
    const bool would_be_seen = local.pid_namespace == 0 ||
                               std::ranges::any_of(std::views::values(processes_), is_neighbour);
    if (located.presence == platform::Presence::kHidden || !would_be_seen) return nullptr;
  }
  ++last_id_;
  return &processes_.try_emplace(last_id_, last_id_, std::move(sighting), run_dir_, started)
              .first->second;
}

WatchedProcess* ProcessTable::OwnerOf(platform::LocalPid local, const ProbeFile& file,
                                      const std::filesystem::path& path) {
  platform::Located located = platform::Locate(local);
  const bool found = located.presence == platform::Presence::kFound;
  const platform::Pid pid = located.pid;
  // A launcher knows its child by the pid that it was given, which may be that of a stub.
  if (found) located.pid = platform::StartedAs(pid);
  WatchedProcess* process = Find(found ? platform::LocalPid{located.pid} : local);
  if (process == nullptr || process->exited().value_or(absl::InfiniteFuture()) < file.opened()) {
    process = Add(local, located, file.opened(),
                  [&](platform::Pid candidate) { return platform::HasMapped(candidate, path); });
  }
  if (process != nullptr && located.pid != pid && process->handle() != nullptr)
    process->PassTo(pid);
  return process;
}

void ProcessTable::NoteHiddenProcess(std::vector<std::string>& notices) {
  has_blind_process_ = true;
  notices.emplace_back(
      "part of the job runs unwatched, since its processes cannot be seen from here. Start "
      "hangdog run in the same container as they, and as the same user.");
}

void ProcessTable::OpenNewProbes(std::vector<std::string>& notices) {
  std::set<std::filesystem::path> present;
  std::vector<std::pair<std::shared_ptr<ProbeFile>, std::filesystem::path>> found;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(run_dir_, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::filesystem::path& path = entry->path();
    if (path.extension() != probe::kFileSuffix) continue;
    present.insert(path);
    if (opened_.contains(path)) continue;
    auto mapped = platform::MappedFile::Open(path);
    if (!mapped.ok() && MayBeWithScanner(path)) {
      present.erase(path);
      continue;
    }
    auto file = mapped.ok() ? ProbeFile::Open(*std::move(mapped)) : mapped.status();
    if (file.ok()) {
      found.emplace_back(*std::move(file), path);
    } else {
      notices.push_back(
          absl::StrCat("a process runs unwatched, since its probe's file cannot be "
                       "read: ",
                       file.status().message()));
    }
  }
  opened_ = std::move(present);

  std::ranges::sort(found, {}, [](const auto& entry) { return entry.first->opened(); });
  for (auto& [file, path] : found) {
    const platform::LocalPid local = platform::LocalPidOf(file->pid(), file->pid_namespace(), path);
    if (WatchedProcess* process = OwnerOf(local, *file, path)) {
      process->Attach(local, std::move(file), std::move(path));
    } else {
      NoteHiddenProcess(notices);
      file.reset();
      std::filesystem::remove(path, error);
    }
  }
}

void ProcessTable::Apply(const WatchedProcess& author, const TimedNote& timed,
                         std::vector<std::string>& notices) {
  const v1::Note& note = timed.note;
  const uint64_t pid_namespace = author.local_pid().pid_namespace;
  if (note.has_notice()) {
    notices.push_back(note.notice());
  } else if (note.has_blind()) {
    has_blind_process_ = true;
    notices.push_back(absl::StrCat("part of the job is no longer watched: ", note.blind()));
  } else if (note.has_child_started()) {
    AddChild(author, note.child_started(), timed.time);
  } else if (note.has_launch_closed()) {
    v1::LaunchSlot closed;
    closed.set_launcher_pid(author.pid());
    closed.set_launch(note.launch_closed().launch());
    for (auto& [id, process] : processes_) {
      if (!SameLaunch(closed, process.known().slot())) continue;
      process.known().mutable_slot()->set_size(note.launch_closed().size());
    }
  } else if (note.has_child_signalled()) {
    if (WatchedProcess* child = Find({note.child_signalled().pid(), pid_namespace})) {
      child->NoteDismissal(note.child_signalled().signal(), timed.time);
    }
  } else if (WatchedProcess* child = Find({note.child_exited().pid(), pid_namespace})) {
    const auto& exited = note.child_exited();
    child->NoteExit(exited.signal() != 0 ? platform::ExitStatus{.signal = exited.signal()}
                                         : platform::FromExitCode(exited.code()),
                    timed.time);
    if (child->known().has_slot()) child->known().mutable_slot()->set_collected(true);
  }
}

void ProcessTable::AddChild(const WatchedProcess& parent, const v1::Note::ChildStarted& started,
                            absl::Time time) {
  const platform::LocalPid local = {started.pid(), parent.local_pid().pid_namespace};
  WatchedProcess* child = Find(local);
  if (child == nullptr || child->known().has_slot() || child->known().worker()) {
    child = Add(local, platform::Locate(local), time,
                [&](platform::Pid pid) { return platform::IsWithin(pid, parent.pid()); });
  }
  if (child == nullptr) return;
  if (started.worker() || started.ends_with_parent()) child->set_ends_with(parent.id());
  if (started.worker()) {
    child->known().set_worker(true);
    child->known().set_owner_id(parent.id());
    return;
  }
  v1::LaunchSlot& slot = *child->known().mutable_slot() = started.slot();
  slot.set_launcher_pid(parent.pid());
  slot.mutable_site()->set_user_code(true);
}

// A launcher may start each rank through a shell, which then stands between them.
void ProcessTable::InheritSlots() {
  for (auto& [id, process] : processes_) {
    if (!process.log().is_rank() || process.known().has_slot() || process.exited()) continue;
    WatchedProcess* parent = Find({process.parent()});
    if (parent == nullptr || parent->has_probe() || !parent->known().has_slot()) continue;
    *process.known().mutable_slot() = parent->known().slot();
    parent->known().clear_slot();
  }
}

void ProcessTable::NumberCommunicators() {
  std::vector<MembershipLog*> memberships;
  for (auto& [id, process] : processes_) {
    for (MembershipLog& log : process.log().memberships()) memberships.push_back(&log);
  }
  ResolveCommunicators(memberships);
}

void ProcessTable::CompareCalls() {
  std::vector<MembershipLog*> memberships;
  for (auto& [id, process] : processes_) {
    if (process.exited().value_or(*last_refresh_) < *last_refresh_ - kKeepTheUnremarkable) continue;
    for (MembershipLog& log : process.log().memberships()) memberships.push_back(&log);
  }
  agent::CompareCalls(memberships);
}

void ProcessTable::MeasureActivity(absl::Time now) {
  absl::flat_hash_set<platform::Pid> ranks = {platform::CurrentPid()};
  absl::flat_hash_set<int> store_ports;
  std::vector<platform::Pid> quiet;
  for (const auto& [id, process] : processes_) {
    if (process.exited() || !process.is_rank()) continue;
    ranks.insert(process.pid());
    store_ports.insert(StorePort(LastMembership(process).store()));
    if (!process.made_calls()) std::ranges::copy(process.Family(), std::back_inserter(quiet));
  }
  // Listing sockets is the dearest part of a look, so it is done less often.
  std::optional<std::vector<platform::Connection>> connections;
  if (!quiet.empty() && now - connections_listed_ >= kConnectionsPeriod) {
    connections_listed_ = now;
    connections = platform::ListConnections(quiet);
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

void ProcessTable::FindPortOwners() {
  for (auto& [id, process] : processes_) {
    const v1::Membership& membership = LastMembership(process);
    const int port = StorePort(membership.store());
    const bool just_failed =
        membership.phase() == v1::PHASE_JOIN_FAILED &&
        *last_refresh_ - process.exited().value_or(*last_refresh_) < kKeepTheUnremarkable;
    if (!just_failed || port == 0 || !membership.port_owner().empty()) continue;
    if (const auto listener = platform::FindListener(port)) {
      process.log().memberships().back().SetPortOwner(DescribeListener(*listener));
    }
  }
}

bool ProcessTable::IsOutdated(const WatchedProcess& process, absl::Time now) const {
  const std::optional<absl::Time>& exited = process.exited();
  if (!exited || now - *exited < kKeepTheUnremarkable) return false;
  if (!process.is_rank() && !process.has_probe()) return true;
  if (now - *exited < kKeepTheDead) return false;
  const auto is_dead_successor = [&](const WatchedProcess& other) {
    return other.is_rank() && other.exited() && other.id() > process.id() &&
           LastMembership(other).rank() == LastMembership(process).rank();
  };
  if (has_other_hosts_ && process.is_rank() &&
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

std::vector<v1::Process> ProcessTable::Summarize(absl::Time now) const {
  std::vector<v1::Process> summaries;
  for (const auto& [id, process] : processes_) {
    if (process.has_probe() || process.is_rank() || process.is_worker()) {
      summaries.push_back(process.Summarize(now));
    }
  }
  return summaries;
}

std::optional<StackTarget> ProcessTable::AsStackTarget(int64_t id, absl::Time now) const {
  const auto found = processes_.find(id);
  if (found == processes_.end()) return std::nullopt;
  return found->second.AsStackTarget(now);
}

void ProcessTable::NoteExit(platform::Pid pid, platform::ExitStatus status, absl::Time now) {
  if (WatchedProcess* process = Find({pid})) process->NoteExit(status, now);
}

// What else is named, and is no rank yet, was started to become one.
bool ProcessTable::IsLauncher(const WatchedProcess& process) const {
  if (process.is_rank() || process.is_worker()) return false;
  if (!process.known().has_slot() && !process.log().hello().has_environment_rank()) return true;
  return std::ranges::any_of(std::views::values(processes_), [&](const WatchedProcess& other) {
    return other.is_rank() && other.known().slot().launcher_pid() == process.pid();
  });
}

std::set<int64_t> ProcessTable::RanksAndWorkers(const std::vector<int64_t>& ids) const {
  std::set<int64_t> found;
  for (std::vector<int64_t> open = ids; !open.empty();) {
    const auto entry = processes_.find(open.back());
    open.pop_back();
    if (entry == processes_.end()) continue;
    const auto& [id, process] = *entry;
    const bool is_launcher =
        process.pid() == root_ || (std::ranges::count(ids, id) > 0 && IsLauncher(process));
    if (is_launcher || !found.insert(id).second) continue;
    for (const auto& [other, child] : processes_) {
      if (child.ends_with() != id || child.is_rank()) continue;
      // Its work has counted as its parent's only while that lived.
      const bool unmeasured = process.exited() && !child.is_worker() && child.handle() != nullptr;
      const auto info = unmeasured ? child.handle()->Read() : std::nullopt;
      if (!info || !MayBeSaving(*info)) open.push_back(other);
    }
  }
  return found;
}

void ProcessTable::End(const std::vector<int64_t>& ids, absl::Time now) {
  std::set<int64_t> chosen = RanksAndWorkers(ids);
  chosen.insert(ids.begin(), ids.end());
  std::vector<const platform::ProcessHandle*> victims;
  for (auto& [id, process] : processes_) {
    if (!chosen.contains(id) || process.handle() == nullptr) continue;
    if (!process.supervised()) {
      has_spared_ranks_ = true;
      continue;
    }
    process.NoteDismissal(0, now);
    if (process.pid() != root_) {
      victims.push_back(process.handle());
    } else if (process.log().launcher_policy() == v1::Note::LAUNCHER_POLICY_INTERRUPT) {
      process.handle()->Interrupt();
    }
  }
  // A rank blocked in C++ would never run a Python handler, so there is no gentler way. They are
  // stopped first so that none sees another die and prints an error that misleads.
  for (const platform::ProcessHandle* victim : victims) victim->Suspend();
  for (const platform::ProcessHandle* victim : victims) victim->Kill();
}

bool ProcessTable::HasBlindSpots() const {
  std::error_code ignored;
  return has_blind_process_ || !std::filesystem::exists(run_dir_ / probe::kUntoldFile, ignored);
}

bool ProcessTable::HasLiveRanks() const {
  return std::ranges::any_of(std::views::values(processes_), [&](const WatchedProcess& process) {
    // RANK is inherited by helpers too, so it earns only the time that a start can take.
    const v1::Note::Hello& hello = process.log().hello();
    const bool meant_as_rank = hello.has_environment_rank() && !has_seen_rank_ &&
                               *last_refresh_ - process.started() < kLongestStart;
    return !process.exited() && process.supervised() && process.pid() != root_ &&
           (process.is_rank() || meant_as_rank);
  });
}

}  // namespace hangdog::agent
