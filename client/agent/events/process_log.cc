#include "client/agent/events/process_log.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "client/agent/events/user_code.h"
#include "google/protobuf/util/json_util.h"
#include "proto/util/process.h"

namespace hangdog::agent {
namespace {

constexpr size_t kLatestMemberships = 4;
constexpr size_t kMaxCallStacks = 32;

v1::Note BlindNote(std::string reason) {
  v1::Note note;
  note.set_blind(std::move(reason));
  return note;
}

v1::Note Parse(std::string_view json) {
  v1::Note note;
  const auto status = google::protobuf::util::JsonStringToMessage(std::string(json), &note);
  return status.ok() ? note : BlindNote("it wrote a note that cannot be read");
}

bool ConcernsOthers(const v1::Note& note) {
  return note.has_notice() || note.has_child_started() || note.has_launch_closed() ||
         note.has_child_signalled() || note.has_child_exited();
}

}  // namespace

std::vector<TimedNote> ProcessLog::Apply(const Drained& notes, const Drained& events) {
  std::vector<TimedNote> for_others;
  const auto apply_note = [&](v1::Note note, absl::Time time) {
    if (note.has_blind() ? !std::exchange(blind_, true) : ConcernsOthers(note)) {
      for_others.push_back({time, std::move(note)});
    } else {
      ApplyNote(note, time);
    }
  };
  if (notes.lost) apply_note(BlindNote("it wrote notes faster than they were read"), {});

  if (events.lost) times_.MarkEventsLost();
  bool gap_to_mark = events.lost;
  auto event = events.records.begin();
  const auto apply_events_before = [&](absl::Time time) {
    for (; event != events.records.end() && event->time < time; ++event) {
      // Only now, so that the groups made during the gap are marked too.
      if (std::exchange(gap_to_mark, false) && is_rank()) memberships_.back().MarkEventsLost();
      ApplyEvent(*event);
    }
  };
  for (const Record& record : notes.records) {
    apply_events_before(record.time);
    apply_note(Parse(record.bytes), record.time);
  }
  apply_events_before(absl::InfiniteFuture());
  if (gap_to_mark && is_rank()) memberships_.back().MarkEventsLost();
  return for_others;
}

void ProcessLog::Update(const StepCounts& counts) {
  steps_.Update(counts);
  times_.NoteSampledWaits(counts.sampled_wait);
  noted_.set_fetching_share(counts.fetching_share);
}

void ProcessLog::ApplyEvent(const Record& record) {
  if (record.bytes.size() != sizeof(HangdogEvent)) return;
  HangdogEvent event;
  std::memcpy(&event, record.bytes.data(), sizeof(event));
  // No job counts so far, so the rank has written over its ring.
  constexpr int64_t kMaxNumber = int64_t{1} << 60;
  if (event.number < -kMaxNumber || event.number > kMaxNumber) {
    if (is_rank()) memberships_.back().MarkEventsLost();
    return;
  }
  if (event.type == HANGDOG_EVENT_STEP || event.type == HANGDOG_EVENT_MARK) {
    times_.Apply(event, record.time);
    return;
  }
  if (!is_rank()) return;
  definitions_.Normalize(event);
  if (event.type != HANGDOG_EVENT_WAIT && event.type != HANGDOG_EVENT_WAIT_END) ++call_events_;
  if (event.type == HANGDOG_EVENT_CALL) threads_.first_seen.try_emplace(event.thread, record.time);
  if (const int64_t round = steps_.Apply(event, record.time)) {
    times_.EndStep(v1::Steps::SOURCE_COLLECTIVES, round, event.thread, record.time);
  }
  times_.Apply(event, record.time);
  memberships_.back().Apply(event, record.time);
}

void ProcessLog::ApplyNote(const v1::Note& note, absl::Time time) {
  switch (note.event_case()) {
    case v1::Note::kHello:
      hello_ = note.hello();
      break;
    case v1::Note::kDefinition:
      definitions_.Add(note.definition());
      break;
    case v1::Note::kJoining:
      Join(note.joining(), time);
      break;
    case v1::Note::kEnding:
      SetEnding(note.ending(), time);
      break;
    case v1::Note::kHiddenException:
      hidden_exception_raised_ = time;
      SetException(note.hidden_exception(), *noted_.mutable_hidden_exception());
      break;
    case v1::Note::kExceptionInFlight:
      SetException(note.exception_in_flight(), *noted_.mutable_exception_in_flight());
      if (note.exception_in_flight().type().empty()) noted_.clear_exception_in_flight();
      break;
    case v1::Note::kExpectation:
      expectation_noted_ = time;
      *noted_.mutable_expectation() = note.expectation();
      if (note.expectation().allowed_seconds() <= 0) noted_.clear_expectation();
      break;
    case v1::Note::kUnreduced:
      *noted_.mutable_unreduced() = note.unreduced();
      if (!note.unreduced().has_site()) noted_.clear_unreduced();
      break;
    case v1::Note::kRefusal:
      *noted_.mutable_refusal() = note.refusal();
      break;
    case v1::Note::kGpuUse:
      *noted_.mutable_gpu_use() = note.gpu_use();
      break;
    case v1::Note::kMayRecover:
      noted_.set_may_recover(note.may_recover());
      break;
    case v1::Note::kTorchrun:
      noted_.set_torchrun(true);
      break;
    case v1::Note::kStoreUse:
      *noted_.mutable_store_use() = note.store_use();
      break;
    case v1::Note::kFirstStep:
      steps_.NoteStart(note.first_step());
      break;
    case v1::Note::kInDebugger:
      debugger_depth_ = std::max(0, debugger_depth_ + (note.in_debugger() ? 1 : -1));
      break;
    case v1::Note::kThreads:
      SetThreads(note.threads(), time);
      break;
    case v1::Note::kOwnThread:
      own_thread_ = note.own_thread();
      break;
    case v1::Note::kLauncherPolicy:
      launcher_policy_ = std::max(launcher_policy_, note.launcher_policy());
      break;
    case v1::Note::kLimit:
      if (std::ranges::count(noted_.limits(), note.limit()) == 0) noted_.add_limits(note.limit());
      break;
    default:
      if (note.has_communicator_made()) JoinByCommunicator(note.communicator_made(), time);
      if (is_rank()) memberships_.back().Apply(note, time);
  }
}

void ProcessLog::Join(const v1::Membership& joining, absl::Time time) {
  times_.Reset();
  v1::Membership numbered = joining;
  numbered.set_number(++memberships_made_);
  memberships_.emplace_back(std::move(numbered), time, definitions_);
  if (memberships_.size() > kLatestMemberships) memberships_.pop_front();
}

void ProcessLog::JoinByCommunicator(const v1::Note::Communicator& communicator, absl::Time time) {
  if (is_rank() && memberships_.back().membership().phase() != v1::PHASE_LEFT) return;
  v1::Membership membership;
  membership.set_rank(communicator.rank());
  membership.set_world_size(communicator.size());
  membership.set_store("nccl://" + communicator.hash());
  Join(membership, time);
  memberships_.back().MarkImplied();
}

void ProcessLog::SetThreads(const v1::Note::Threads& threads, absl::Time time) {
  LiveThreads live;
  for (const int32_t thread : threads.ids()) {
    live.first_seen[thread] = threads_.first_seen.try_emplace(thread, time).first->second;
  }
  // Its id need not be the smallest, since ids wrap around.
  if (!threads.ids().empty()) live.main = threads.ids(0);
  threads_ = std::move(live);
  non_daemon_threads_.assign(threads.non_daemon_ids().begin(), threads.non_daemon_ids().end());
}

void ProcessLog::SetHistoryRequests(int64_t process_id, const v1::WatchResponse& response) {
  for (MembershipLog& log : memberships_) {
    for (GroupLog* group : log.Groups()) {
      const auto& requests = response.history_requests();
      const auto request = std::ranges::find_if(requests, [&](const v1::HistoryRequest& asked) {
        return asked.process_id() == process_id && asked.group() == group->description().name() &&
               asked.membership() == log.membership().number();
      });
      group->SetHistoryRequest(request == requests.end() ? v1::HistoryRequest() : *request);
    }
  }
}

std::vector<std::string> ProcessLog::library_roots() const {
  return {hello_.library_roots().begin(), hello_.library_roots().end()};
}

void ProcessLog::SetEnding(const v1::Ending& ending, absl::Time time) {
  v1::Ending& noted = *noted_.mutable_ending() = ending;
  if (ending.has_site()) noted.mutable_site()->set_user_code(true);
  if (ending.has_exception()) SetException(ending.exception(), *noted.mutable_exception());
  ended_ = time;
}

void ProcessLog::SetException(const v1::Exception& from, v1::Exception& to) const {
  MarkUserCode(library_roots(), *(to = from).mutable_frames());
}

void ProcessLog::AddCallStacks(v1::Process& process) const {
  auto& stacks = *process.mutable_call_stacks();
  const auto add = [&](const v1::Call& call) {
    if (call.stack() == 0 || stacks.contains(call.stack()) || stacks.size() == kMaxCallStacks)
      return;
    v1::ThreadStack& stack = stacks[call.stack()] = definitions_.Stack(call.stack());
    MarkUserCode(library_roots(), *stack.mutable_frames());
  };
  // The likeliest to matter go first.
  const v1::Membership& membership = LatestMembership(process);
  add(membership.broken_wait().call());
  for (const v1::Wait& wait : membership.waits()) add(wait.call());
  for (const v1::Wait& wait : membership.stream_waits()) add(wait.call());
  for (const v1::Group& group : membership.groups()) std::ranges::for_each(group.calls(), add);
}

void ProcessLog::Summarize(ProcessState state, v1::Process& process) const {
  const auto seconds_since = [&](absl::Time time) {
    return absl::ToDoubleSeconds(state.now - time);
  };
  process.MergeFrom(noted_);
  process.set_native(hello_.native());
  process.set_forked(hello_.forked());
  if (hello_.worker()) process.set_worker(true);
  if (hello_.has_environment_rank()) process.set_environment_rank(hello_.environment_rank());
  process.set_interactive(launcher_policy_ == v1::Note::LAUNCHER_POLICY_SPARE);
  if (noted_.has_ending()) process.mutable_ending()->set_seconds_ago(seconds_since(ended_));
  if (noted_.has_hidden_exception()) {
    process.mutable_hidden_exception()->set_seconds_ago(seconds_since(hidden_exception_raised_));
  }
  if (noted_.has_expectation()) {
    process.mutable_expectation()->set_elapsed_seconds(noted_.expectation().elapsed_seconds() +
                                                       seconds_since(expectation_noted_));
  } else if (expectation_noted_ != absl::InfinitePast()) {
    process.set_expectation_ended_seconds_ago(seconds_since(expectation_noted_));
  }
  // With no membership it is a rank that hangdog cannot see, and so never blames.
  if (blind_) {
    process.clear_slot();
    process.clear_environment_rank();
    return;
  }
  if (!steps_.empty()) {
    v1::Steps& steps = *process.mutable_steps() = steps_.Summarize(state.now);
    steps.set_stalled_seconds(
        std::min(steps.stalled_seconds(), seconds_since(state.watched_since)));
  }
  if (!times_.empty()) {
    v1::StepTimes& times = *process.mutable_times() = times_.Summarize();
    times.set_on_device(times.on_device() || noted_.has_gpu_use());
  }
  state.over = state.over || noted_.ending().has_exception();
  for (const MembershipLog& log : memberships_) {
    *process.add_memberships() = log.Summarize(state, threads_);
  }
  if (state.now < call_stacks_until_) AddCallStacks(process);
}

}  // namespace hangdog::agent
