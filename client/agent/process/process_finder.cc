#include "client/agent/process/process_finder.h"

#include <algorithm>
#include <ranges>

namespace hangdog::agent {

WatchedProcess* FindProcess(Processes& processes, LocalPid local) {
  for (auto& [id, process] : std::views::reverse(processes)) {
    if (process.IsKnownAs(local)) return &process;
  }
  return nullptr;
}

WatchedProcess* ProcessFinder::Add(LocalPid local, platform::Located located, absl::Time started,
                                   absl::FunctionRef<bool(Pid)> is_expected) {
  FoundProcess found = {.id = last_id_ + 1,
                        .local = local,
                        .pid = located.pid,
                        .started = started,
                        .run_dir = run_dir_};
  if (located.presence == platform::Presence::kFound) {
    found.handle = system_.OpenProcess(located.pid);
    found.supervised = system_.IsWithin(located.pid, root_);
    if (found.handle != nullptr && !found.supervised && !is_expected(located.pid)) {
      const auto info = found.handle->Read();
      if (info && info->state != platform::RunState::kExited) return nullptr;
      found.handle.reset();
    }
  } else {
    // A process counts as gone only from a namespace in which others have been found.
    const auto shares_namespace = [&](const WatchedProcess& other) {
      return other.local_pid().pid_namespace == local.pid_namespace && other.handle() != nullptr;
    };
    const bool would_be_seen =
        local.pid_namespace == 0 ||
        std::ranges::any_of(std::views::values(processes_), shares_namespace);
    if (located.presence == platform::Presence::kHidden || !would_be_seen) return nullptr;
  }
  return &processes_.try_emplace(++last_id_, system_, std::move(found)).first->second;
}

WatchedProcess* ProcessFinder::OwnerOf(LocalPid local, const ProbeFile& file,
                                       const std::filesystem::path& path) {
  platform::Located located = system_.Locate(local);
  const bool found = located.presence == platform::Presence::kFound;
  const Pid pid = located.pid;
  // A launcher knows its child by the pid that it was given, which may be that of a stub.
  if (found) located.pid = system_.StartedAs(pid);
  WatchedProcess* process = FindProcess(processes_, found ? LocalPid{located.pid} : local);
  if (process == nullptr || process->exited().value_or(absl::InfiniteFuture()) < file.opened()) {
    process = Add(local, located, file.opened(),
                  [&](Pid candidate) { return system_.HasMapped(candidate, path); });
  }
  if (process != nullptr && located.pid != pid && process->handle() != nullptr) {
    process->ReplaceStub(pid);
  }
  return process;
}

ProcessFinder::NewProbes ProcessFinder::OpenNewProbes() {
  NewProbes probes;
  const std::set<std::filesystem::path> known = std::exchange(opened_, {});
  std::vector<std::pair<std::shared_ptr<ProbeFile>, std::filesystem::path>> found;
  for (const std::filesystem::path& path : system_.ListFolder(run_dir_)) {
    if (path.extension() != probe::kFileSuffix) continue;
    opened_.insert(path);
    if (known.contains(path)) continue;
    auto mapped = system_.MapFile(path);
    if (mapped.ok() && *mapped == nullptr) {
      opened_.erase(path);
    } else if (auto file = mapped.ok() ? ProbeFile::Open(*std::move(mapped)) : mapped.status();
               file.ok()) {
      found.emplace_back(*std::move(file), path);
    } else {
      probes.unreadable_files.emplace_back(file.status().message());
    }
  }

  std::ranges::sort(found, {}, [](const auto& entry) { return entry.first->opened(); });
  for (auto& [file, path] : found) {
    const LocalPid local = system_.LocalPidOf(file->pid(), file->pid_namespace(), path);
    if (WatchedProcess* process = OwnerOf(local, *file, path)) {
      process->Attach(local, std::move(file), std::move(path));
      probes.owners.push_back(process);
    } else {
      probes.has_hidden_process = true;
      file.reset();
      system_.RemoveFile(path);
    }
  }
  return probes;
}

void ProcessFinder::AddChild(const WatchedProcess& parent, const v1::Note::ChildStarted& started,
                             absl::Time time) {
  const LocalPid local = {started.pid(), parent.local_pid().pid_namespace};
  WatchedProcess* child = FindProcess(processes_, local);
  if (child == nullptr || child->known().has_slot() || child->known().worker()) {
    child = Add(local, system_.Locate(local), time,
                [&](Pid pid) { return system_.IsWithin(pid, parent.pid()); });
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

}  // namespace hangdog::agent
