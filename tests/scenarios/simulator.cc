#include "tests/scenarios/simulator.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace hangdog::sim {
namespace {

// The other steps of a job on NCCL are as on gloo.
bool UsesGpu(const Step& step) {
  using enum Action;
  return step.on_gpu &&
         (step.action == kCall || step.action == kWait || step.action == kKernel ||
          step.action == kSynchronize || (step.action == kDestroy && !step.group.empty()));
}

// A wait that is for no call.
void NoteWait(ProbeWriter& probe, int thread, const Step& step, const std::string& fields) {
  probe.Note(R"({"wait_began": {"thread": $0, "site": $1, $2$3}})", thread,
             ProbeWriter::Frame(step.line), fields,
             step.seconds ? absl::StrCat(R"(, "timeout_seconds": )", *step.seconds) : "");
}

void Crash(ProbeWriter& probe, const Step& step) {
  auto& names = probe.system().signal_names;
  const int signal = names.rbegin()->first + 1;
  names[signal] = step.text;
  probe.system().files[std::filesystem::path(probe.process().files) += ".trace"] = absl::StrCat(
      "Fatal Python error: a signal\n\nStack (most recent call first):\n  File \"train.py\", line ",
      step.line, " in train\n");
  probe.process().Exit({.signal = signal});
}

}  // namespace

Simulator::Simulator(const Program& program, std::span<agent::FakeSystem> hosts)
    : hosts_(hosts), gpus_(static_cast<int>(program.size())) {
  std::vector<ProbeWriter> launchers;
  for (auto& host : hosts) launchers.emplace_back(host, kLauncherPid, agent::FakeSystem::kRoot);
  for (int index = 0; index < std::ssize(program); ++index) {
    ProbeWriter& launcher = launchers[index % hosts.size()];
    processes_.push_back({.probe = {launcher.system(), kFirstRankPid + index, kLauncherPid}});
    launcher.Note(
        R"({"child_started": {"pid": $0, "slot": {"launch": 1, "index": $1, "by_torch": true}}})",
        kFirstRankPid + index, index);
    Process& process = processes_.back();
    for (const std::vector<Step>& steps : program[index]) {
      process.threads.push_back({.steps = &steps});
      // One by one, since the oldest is taken for the main thread.
      NoteThreads(process);
      for (const Step& step : steps) {
        if (step.action == Action::kCall && std::ranges::count(groups_, step.group) == 0) {
          groups_.push_back(step.group);
        }
      }
    }
  }
  for (ProbeWriter& launcher : launchers) {
    launcher.Note(R"({"launch_closed": {"launch": 1, "size": $0}})",
                  launcher.system().ListChildren(kLauncherPid).size());
  }
}

bool Simulator::IsOver() const { return std::ranges::all_of(processes_, &Process::exited); }

bool Simulator::IsFrozen(const Process& process) const {
  return std::ranges::any_of(process.threads, [&](const Thread& thread) {
    return thread.step != nullptr && thread.step->action == Action::kFreeze &&
           now_ < thread.since + *thread.step->seconds;
  });
}

void Simulator::Advance(double seconds) {
  for (Process& process : processes_) Work(process, seconds);
  now_ += seconds;
  for (agent::FakeSystem& host : hosts_) host.now += absl::Seconds(seconds);
  for (bool moved = true; moved;) {
    moved = false;
    for (int index = 0; index < std::ssize(processes_); ++index) {
      Process& process = processes_[index];
      for (Thread& thread : process.threads) moved = Run(index, thread) || moved;
      if (std::ranges::all_of(process.threads, &Thread::done)) EndCode(process);
    }
    for (Call& call : calls_) moved = Settle(call) || moved;
    if (!network_cut_) moved = gpus_.Run(now_) || moved;
  }
  for (int index = 0; index < std::ssize(processes_); ++index) {
    const Process& process = processes_[index];
    if (process.exited()) continue;
    if (!IsFrozen(process)) NoteStatuses(index);
    process.probe.process().info.state =
        IsFrozen(process) ? platform::RunState::kStopped : platform::RunState::kRunning;
  }
  for (agent::FakeSystem& host : hosts_) {
    const auto has_exited = [&](agent::Pid pid) { return host.process(pid).exit.has_value(); };
    if (std::ranges::all_of(host.ListChildren(kLauncherPid), has_exited)) {
      host.process(kLauncherPid).Exit({});
    }
  }
}

void Simulator::Work(Process& process, double seconds) {
  if (process.exited() || IsFrozen(process)) return;
  platform::Usage& usage = process.probe.process().info.usage;
  for (const Thread& thread : process.threads) {
    if (thread.step == nullptr) continue;
    // A thread that waits for its GPU spins.
    if (thread.step->action == Action::kWork || UsesGpu(*thread.step))
      usage.cpu += absl::Seconds(seconds);
    if (thread.step->action == Action::kSave) usage.writes->stored_bytes += 1 << 20;
  }
}

void Simulator::NoteThreads(Process& process) {
  std::vector<int> ids;
  for (const Thread& thread : process.threads) {
    if (!thread.done()) ids.push_back(process.IdOf(thread));
  }
  process.probe.Note(R"({"threads": {"ids": [$0]}})", absl::StrJoin(ids, ","));
}

void Simulator::EndCode(Process& process) {
  if (process.exited()) return;
  if (!std::exchange(process.code_ended, true)) process.probe.Note(R"({"ending": {}})");
  if (!process.lingers) process.probe.process().Exit({.code = process.raised ? 1 : 0});
}

bool Simulator::Run(int index, Thread& thread) {
  Process& process = processes_[index];
  bool moved = false;
  const bool outlives_code = process.lingers && &thread != process.threads.data();
  while (!process.exited() && (outlives_code || !process.code_ended) && !thread.done() &&
         !IsFrozen(process)) {
    if (thread.step == nullptr) {
      Begin(index, thread, (*thread.steps)[thread.next++]);
    } else if (IsStepOver(index, thread)) {
      EndStep(process, thread);
    } else {
      break;
    }
    moved = true;
  }
  return moved;
}

void Simulator::Begin(int index, Thread& thread, const Step& step) {
  Process& process = processes_[index];
  ProbeWriter& probe = process.probe;
  const int id = process.IdOf(thread);
  const std::string site = ProbeWriter::Frame(step.line);
  thread.step = &step;
  thread.since = now_;
  thread.awaited = nullptr;
  ++probe.process().probe->progress;
  if (id == 1) probe.process().probe->site = probe.Site(step.line);
  if (UsesGpu(step)) {
    BeginOnGpu(index, thread, step);
    return;
  }
  switch (step.action) {
    case Action::kInit: {
      v1::Membership& membership = process.memberships.emplace_back(step.membership);
      membership.set_number(static_cast<int>(process.memberships.size()));
      membership.mutable_site()->set_file("train.py");
      membership.mutable_site()->set_line(step.line);
      if (hosts_.size() > 1)
        absl::StrReplaceAll({{"127.0.0.1", "host0"}}, membership.mutable_store());
      if (step.native) probe.Note(R"({"hello": {"parent_pid": $0, "native": true}})", kLauncherPid);
      probe.Note(R"({"joining": $0})", ProbeWriter::Json(membership));
      NoteWait(probe, id, step, R"("kind": "WAIT_KIND_JOIN")");
      break;
    }
    case Action::kDestroy:
      probe.Note(R"({"left": $0})", site);
      break;
    case Action::kNewGroup: {
      v1::Membership& membership = process.memberships.back();
      membership.add_requests()->mutable_listed_ranks()->Add(step.group.begin(), step.group.end());
      NoteWait(
          probe, id, step,
          absl::Substitute(
              R"("kind": "WAIT_KIND_NEW_GROUP", "request": {"number": $0, "ranks": [$1], "site": $2, "waits_for_world": $3})",
              membership.requests_size(), absl::StrJoin(step.group, ","), site, step.on_gpu));
      break;
    }
    case Action::kCall:
      thread.awaited = &Issue(index, thread, step);
      if (step.async) thread.async.push_back(std::exchange(thread.awaited, nullptr));
      break;
    case Action::kWait:
      thread.awaited = thread.async.front();
      thread.async.pop_front();
      break;
    case Action::kDebug:
      probe.Note(R"({"in_debugger": true})");
      break;
    case Action::kExpect:
      probe.Note(R"({"expectation": {"label": "checkpoint", "allowed_seconds": $0}})",
                 *step.seconds);
      break;
    case Action::kRaise: {
      const std::pair<std::string, std::string> parts =
          absl::StrSplit(step.text, absl::MaxSplits(": ", 1));
      probe.Note(
          R"({"ending": {"site": $0, "exception": {"type": "$1", "message": "$2", "frames": [$0]}}})",
          site, parts.first, parts.second);
      process.code_ended = process.raised = true;
      EndCode(process);
      break;
    }
    case Action::kExit:
      probe.Note(R"({"ending": {"site": $0}})", site);
      process.code_ended = true;
      EndCode(process);
      break;
    case Action::kSignal:
      Crash(probe, step);
      break;
    case Action::kMayRecover:
      probe.Note(R"({"may_recover": "it has called shrink_group"})");
      break;
    case Action::kLinger:
      process.lingers = true;
      break;
    default:
      break;
  }
  if (thread.awaited != nullptr && thread.awaited->call.state() == v1::CALL_STATE_PENDING) {
    HangdogEvent wait = thread.awaited->event;
    wait.type = HANGDOG_EVENT_WAIT;
    wait.flags = 0;
    wait.site = probe.Site(step.line);
    wait.tag = static_cast<int32_t>(1000 * step.seconds.value_or(0));
    probe.Record(wait);
  }
}

void Simulator::EndStep(Process& process, Thread& thread) {
  ProbeWriter& probe = process.probe;
  const Step& step = *std::exchange(thread.step, nullptr);
  const Action action = step.action;
  if (UsesGpu(step)) EndOnGpu(process, thread, step);
  if (action == Action::kInit || action == Action::kNewGroup) {
    probe.Note(R"({"wait_ended": {"thread": $0}})", process.IdOf(thread));
  }
  if (action == Action::kDebug) probe.Note(R"({"in_debugger": false})");
  if (action == Action::kInit) {
    probe.Note(R"({"joined": true})");
    for (size_t i = 0; i < groups_.size(); ++i) {
      if (i > 0 && std::ranges::count(groups_[i], process.memberships.back().rank()) == 0) continue;
      probe.Note(R"({"group_made": {"id": $0, "group": {"name": "$1", "ranks": [$1]}}})", i + 1,
                 absl::StrJoin(groups_[i], ","));
      if (step.on_gpu) MakeGroupOnGpu(process, step, groups_[i]);
    }
  }
  if (process.IdOf(thread) == 1) probe.process().probe->site = 0;
  if (thread.done()) NoteThreads(process);
}

Simulator::Call& Simulator::Issue(int index, const Thread& thread, const Step& step) {
  Process& process = processes_[index];
  Call call{index, step.group, step.call, process.memberships.size() - 1, step.caught};
  const auto counts = [&](const Call& earlier) {
    const v1::Call& a = earlier.call;
    const v1::Call& b = call.call;
    return earlier.process == index && earlier.membership == call.membership &&
           earlier.group == call.group &&
           (IsMessage(b) ? a.operation() == b.operation() && a.tag() == b.tag() &&
                               a.has_peer() == b.has_peer() && a.peer() == b.peer()
                         : !IsMessage(a));
  };
  call.call.set_number(std::ranges::count_if(calls_, counts) + 1);
  call.call.set_state(v1::CALL_STATE_PENDING);
  call.event = CallEvent(process, thread, step, call.call.number());
  process.probe.Record(call.event);
  return calls_.emplace_back(std::move(call));
}

uint32_t Simulator::GroupId(const std::vector<int>& group) const {
  return std::ranges::find(groups_, group) - groups_.begin() + 1;
}

HangdogEvent Simulator::CallEvent(Process& process, const Thread& thread, const Step& step,
                                  int64_t number) {
  ProbeWriter& probe = process.probe;
  return {.type = HANGDOG_EVENT_CALL,
          .flags = static_cast<uint16_t>(step.call.inferred() ? HANGDOG_FLAG_INFERRED : 0),
          .thread = process.IdOf(thread),
          .call = ++last_call_id_,
          .site = probe.Site(step.line),
          .tag = step.call.tag(),
          .group = GroupId(step.group),
          .number = number,
          .signature = {.operation = static_cast<uint8_t>(step.call.operation()),
                        .origin = static_cast<uint8_t>(step.call.origin()),
                        .item_size = static_cast<uint8_t>(step.call.item_size()),
                        .peer = step.call.has_peer() ? step.call.peer() : -1,
                        .elements = step.call.has_elements() ? step.call.elements() : -1,
                        .dtype = probe.Name(step.call.dtype()),
                        .reduce_op = probe.Name(step.call.reduce_op())}};
}

const v1::Membership* Simulator::Peer(const v1::Membership& mine, int rank, int* index) const {
  const v1::Membership* found = nullptr;
  for (const Process& process : processes_) {
    for (const v1::Membership& other : process.memberships) {
      if (other.rank() != rank || other.store() != mine.store() || other.number() != mine.number())
        continue;
      if (found != nullptr || other.world_size() != mine.world_size()) return nullptr;
      found = &other;
      if (index != nullptr) *index = static_cast<int>(&process - processes_.data());
    }
  }
  return found;
}

bool Simulator::IsStepOver(int index, const Thread& thread) {
  const Step& step = *thread.step;
  if (UsesGpu(step)) return IsOverOnGpu(index, thread);
  switch (step.action) {
    case Action::kInit: {
      const v1::Membership& mine = processes_[index].memberships.back();
      const auto arrived = [&](int rank) { return Peer(mine, rank) != nullptr; };
      return !mine.store_had_data() && !(step.on_gpu && network_cut_) &&
             std::ranges::all_of(MembersOf({}, mine.world_size()), arrived);
    }
    case Action::kNewGroup: {
      const v1::Membership& mine = processes_[index].memberships.back();
      const int number = mine.requests_size();
      const auto agrees = [&](int rank) {
        const v1::Membership& peer = *Peer(mine, rank);
        return peer.requests_size() >= number &&
               std::ranges::equal(peer.requests(number - 1).listed_ranks(), step.group);
      };
      // On NCCL it is a split of the world.
      if (step.on_gpu) return std::ranges::all_of(MembersOf({}, mine.world_size()), agrees);
      return std::ranges::count(step.group, mine.rank()) == 0 ||
             std::ranges::all_of(step.group, agrees);
    }
    case Action::kSave:
    case Action::kWork:
    case Action::kSleep:
    case Action::kDebug:
    case Action::kFreeze:
      return now_ >= thread.since + *step.seconds;
    default:
      return thread.awaited == nullptr || thread.awaited->call.state() != v1::CALL_STATE_PENDING;
  }
}

void Simulator::Finish(Call& call, v1::CallState state) {
  call.call.set_state(state);
  Process& process = processes_[call.process];
  if (process.exited()) return;
  HangdogEvent end = call.event;
  end.flags = state == v1::CALL_STATE_FAILED ? HANGDOG_FLAG_FAILED | HANGDOG_FLAG_ENDS_WAIT : 0;
  end.type = HANGDOG_EVENT_CALL_END;
  const bool found_source = call.call.has_peer() && call.event.signature.peer < 0;
  end.signature.peer = found_source ? call.call.peer() : -1;
  process.probe.Record(end);
}

bool Simulator::SettleRecv(Call& recv) {
  const int rank = processes_[recv.process].memberships[recv.membership].rank();
  for (Call& send : calls_) {
    const v1::Call& sent = send.call;
    if (sent.operation() != v1::OPERATION_SEND || sent.state() != v1::CALL_STATE_PENDING) continue;
    const int source = processes_[send.process].memberships[send.membership].rank();
    if (send.group != recv.group || sent.tag() != recv.call.tag() || sent.peer() != rank ||
        (recv.call.has_peer() && recv.call.peer() != source)) {
      continue;
    }
    recv.call.set_peer(source);
    Finish(send, v1::CALL_STATE_DONE);
    Finish(recv, v1::CALL_STATE_DONE);
    return true;
  }
  return false;
}

bool Simulator::Settle(Call& call) {
  const v1::Call& mine = call.call;
  const Process& process = processes_[call.process];
  if (mine.state() != v1::CALL_STATE_PENDING || network_cut_ || process.exited()) return false;
  if (IsMessage(mine)) return mine.operation() == v1::OPERATION_RECV && SettleRecv(call);

  const v1::Membership& membership = process.memberships[call.membership];
  std::vector<int> needed = MembersOf(call.group, membership.world_size());
  if (mine.operation() == v1::OPERATION_BROADCAST && mine.peer() != membership.rank()) {
    needed = {mine.peer()};
  }
  const auto has_matched = [&](int rank) {
    int peer = 0;
    if (Peer(membership, rank, &peer) == nullptr || IsFrozen(processes_[peer])) return false;
    // gloo sees only bytes, so a call with another dtype passes.
    return std::ranges::any_of(calls_, [&](const Call& other) {
      const v1::Call& theirs = other.call;
      return other.process == peer && theirs.number() == mine.number() &&
             theirs.operation() == mine.operation() && other.group == call.group &&
             other.membership == call.membership && theirs.peer() == mine.peer() &&
             theirs.elements() == mine.elements();
    });
  };
  const auto has_exited = [&](int rank) {
    int peer = 0;
    return Peer(membership, rank, &peer) != nullptr && processes_[peer].exited();
  };
  const bool matched = std::ranges::all_of(needed, has_matched);
  if (!matched && !(call.caught && std::ranges::any_of(needed, has_exited))) return false;
  Finish(call, matched ? v1::CALL_STATE_DONE : v1::CALL_STATE_FAILED);
  return true;
}

}  // namespace hangdog::sim
