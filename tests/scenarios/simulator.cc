#include "tests/scenarios/simulator.h"

#include <algorithm>
#include <numeric>

namespace hangdog::sim {

v1::Frame SiteAt(int line) {
  v1::Frame site;
  site.set_file("train.py");
  site.set_line(line);
  site.set_user_code(true);
  return site;
}

std::vector<int> MembersOf(const std::vector<int>& group, int world_size) {
  if (!group.empty()) return group;
  std::vector<int> world(world_size);
  std::iota(world.begin(), world.end(), 0);
  return world;
}

Simulator::Simulator(const Program& program) {
  for (const auto& threads : program) {
    Process& process = processes_.emplace_back();
    for (const std::vector<Step>& steps : threads) {
      process.threads.push_back({.steps = &steps});
      for (const Step& step : steps) {
        if (step.action == Action::kCall && std::ranges::count(groups_, step.group) == 0) {
          groups_.push_back(step.group);
        }
      }
    }
  }
}

bool Simulator::IsOver() const {
  return std::ranges::all_of(processes_, [](const Process& p) { return p.fate.has_exit(); });
}

void Simulator::End(int64_t process_id) {
  v1::Process& fate = processes_.at(process_id - 1).fate;
  if (fate.has_exit()) return;
  fate.set_dismissed_seconds_ago(now_);
  fate.mutable_exit()->set_signal("SIGKILL");
  fate.mutable_exit()->set_seconds_ago(now_);
}

const Simulator::Thread* Simulator::FrozenThread(const Process& process) const {
  const auto found = std::ranges::find_if(process.threads, [&](const Thread& thread) {
    return thread.step != nullptr && thread.step->action == Action::kFreeze &&
           now_ < thread.since + *thread.step->seconds;
  });
  return found == process.threads.end() ? nullptr : &*found;
}

void Simulator::Advance(double seconds) {
  now_ += seconds;
  for (bool moved = true; moved;) {
    moved = false;
    for (int index = 0; index < std::ssize(processes_); ++index) {
      Process& process = processes_[index];
      for (Thread& thread : process.threads) moved = Run(index, thread) || moved;
      if (std::ranges::all_of(process.threads, &Thread::done)) EndCode(process);
    }
    for (Call& call : calls_) moved = Settle(call) || moved;
  }
}

void Simulator::EndCode(Process& process) const {
  if (process.fate.has_exit()) return;
  if (!process.fate.has_ending()) process.fate.mutable_ending()->set_seconds_ago(now_);
  if (process.lingers) return;
  process.fate.mutable_exit()->set_seconds_ago(now_);
  process.fate.mutable_exit()->set_code(process.fate.ending().has_exception() ? 1 : 0);
}

bool Simulator::Run(int index, Thread& thread) {
  Process& process = processes_[index];
  bool moved = false;
  const bool outlives_code = process.lingers && &thread != process.threads.data();
  while (!process.fate.has_exit() && (outlives_code || !process.fate.has_ending()) &&
         !thread.done() && FrozenThread(process) == nullptr) {
    if (thread.step == nullptr) {
      Begin(index, thread, (*thread.steps)[thread.next++]);
    } else if (IsStepOver(index, thread)) {
      thread.step = nullptr;
    } else {
      break;
    }
    moved = true;
  }
  return moved;
}

void Simulator::Begin(int index, Thread& thread, const Step& step) {
  Process& process = processes_[index];
  thread.step = &step;
  thread.since = process.last_work = now_;
  thread.wait_id = ++last_wait_id_;
  thread.awaited = nullptr;
  switch (step.action) {
    case Action::kInit: {
      Seat& seat = process.seats.emplace_back(Seat{step.membership, now_});
      seat.membership.set_number(static_cast<int>(process.seats.size()));
      seat.membership.set_phase(v1::PHASE_JOINING);
      *seat.membership.mutable_site() = SiteAt(step.line);
      break;
    }
    case Action::kDestroy:
      process.seats.back().membership.set_phase(v1::PHASE_LEFT);
      *process.seats.back().membership.mutable_left_at() = SiteAt(step.line);
      process.seats.back().left = now_;
      break;
    case Action::kNewGroup: {
      v1::Membership& membership = process.seats.back().membership;
      v1::GroupRequest& request = *membership.add_requests();
      request.set_number(membership.requests_size());
      request.mutable_ranks()->Add(step.group.begin(), step.group.end());
      *request.mutable_site() = SiteAt(step.line);
      membership.set_request_count(request.number());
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
    case Action::kExpect:
      process.expectation = &step;
      process.expected_since = now_;
      break;
    case Action::kRaise: {
      v1::Exception& exception = *process.fate.mutable_ending()->mutable_exception();
      const size_t colon = step.text.find(": ");
      exception.set_type(step.text.substr(0, colon));
      if (colon != std::string::npos) exception.set_message(step.text.substr(colon + 2));
      *exception.add_frames() = SiteAt(step.line);
    }
      [[fallthrough]];
    case Action::kExit:
      process.fate.mutable_ending()->set_seconds_ago(now_);
      *process.fate.mutable_ending()->mutable_site() = SiteAt(step.line);
      EndCode(process);
      break;
    case Action::kSignal:
      process.fate.mutable_exit()->set_signal(step.text);
      process.fate.mutable_exit()->set_seconds_ago(now_);
      *process.fate.mutable_exit()->add_frames() = SiteAt(step.line);
      break;
    case Action::kLinger:
      process.lingers = true;
      break;
    default:
      break;
  }
}

Simulator::Call& Simulator::Issue(int index, const Thread& thread, const Step& step) {
  Process& process = processes_[index];
  Call call{index, step.group, step.call, process.seats.size() - 1, step.caught};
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
  call.call.set_thread(static_cast<int>(&thread - process.threads.data()) + 1);
  *call.call.mutable_site() = SiteAt(step.line);
  process.last_traffic = now_;
  return calls_.emplace_back(std::move(call));
}

const Simulator::Seat* Simulator::Peer(const Seat& seat, int rank, int* index) const {
  const Seat* found = nullptr;
  for (const Process& process : processes_) {
    for (const Seat& other : process.seats) {
      const v1::Membership& a = seat.membership;
      const v1::Membership& b = other.membership;
      if (b.rank() != rank || a.store() != b.store() || a.number() != b.number()) continue;
      if (found != nullptr || a.world_size() != b.world_size()) return nullptr;
      found = &other;
      if (index != nullptr) *index = static_cast<int>(&process - processes_.data());
    }
  }
  return found;
}

bool Simulator::IsStepOver(int index, const Thread& thread) {
  Process& process = processes_[index];
  const Step& step = *thread.step;
  switch (step.action) {
    case Action::kInit: {
      Seat& seat = process.seats.back();
      const auto arrived = [&](int rank) { return Peer(seat, rank) != nullptr; };
      if (seat.membership.store_had_data() ||
          !std::ranges::all_of(MembersOf({}, seat.membership.world_size()), arrived)) {
        return false;
      }
      seat.membership.set_phase(v1::PHASE_JOINED);
      return true;
    }
    case Action::kNewGroup: {
      const Seat& seat = process.seats.back();
      const int number = seat.membership.request_count();
      const auto agrees = [&](int rank) {
        const v1::Membership& peer = Peer(seat, rank)->membership;
        return peer.request_count() >= number &&
               std::ranges::equal(peer.requests(number - 1).ranks(), step.group);
      };
      return std::ranges::count(step.group, seat.membership.rank()) == 0 ||
             std::ranges::all_of(step.group, agrees);
    }
    case Action::kSave:
      process.last_save = now_;
      [[fallthrough]];
    case Action::kWork:
      process.last_work = now_;
      [[fallthrough]];
    case Action::kSleep:
    case Action::kDebug:
    case Action::kFreeze:
      return now_ >= thread.since + *step.seconds;
    default:
      return thread.awaited == nullptr || thread.awaited->call.state() != v1::CALL_STATE_PENDING;
  }
}

void Simulator::Finish(Call& call) {
  call.call.set_state(v1::CALL_STATE_DONE);
  processes_[call.process].last_work = processes_[call.process].last_traffic = now_;
}

bool Simulator::SettleRecv(Call& recv) {
  const int rank = processes_[recv.process].seats[recv.membership].membership.rank();
  for (Call& send : calls_) {
    const v1::Call& sent = send.call;
    if (sent.operation() != v1::OPERATION_SEND || sent.state() != v1::CALL_STATE_PENDING) continue;
    const int source = processes_[send.process].seats[send.membership].membership.rank();
    if (send.group != recv.group || sent.tag() != recv.call.tag() || sent.peer() != rank ||
        (recv.call.has_peer() && recv.call.peer() != source)) {
      continue;
    }
    recv.call.set_peer(source);
    Finish(send);
    Finish(recv);
    return true;
  }
  return false;
}

bool Simulator::Settle(Call& call) {
  const v1::Call& mine = call.call;
  const Process& process = processes_[call.process];
  if (mine.state() != v1::CALL_STATE_PENDING || network_cut_ || process.fate.has_exit())
    return false;
  if (IsMessage(mine)) return mine.operation() == v1::OPERATION_RECV && SettleRecv(call);

  const Seat& seat = process.seats[call.membership];
  std::vector<int> needed = MembersOf(call.group, seat.membership.world_size());
  if (mine.operation() == v1::OPERATION_BROADCAST && mine.peer() != seat.membership.rank()) {
    needed = {mine.peer()};
  }
  const auto has_matched = [&](int rank) {
    int peer = 0;
    if (Peer(seat, rank, &peer) == nullptr || FrozenThread(processes_[peer]) != nullptr)
      return false;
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
    return Peer(seat, rank, &peer) != nullptr && processes_[peer].fate.has_exit();
  };
  const bool matched = std::ranges::all_of(needed, has_matched);
  if (!matched && !(call.caught && std::ranges::any_of(needed, has_exited))) return false;
  Finish(call);
  if (!matched) call.call.set_state(v1::CALL_STATE_FAILED);
  return true;
}

}  // namespace hangdog::sim
