#include "server/coordinator/coordinator.h"

#include <algorithm>

#include "server/coordinator/stack_dump.h"

namespace hangdog::coordinator {
namespace {

constexpr absl::Duration kLookWithoutReport = absl::Milliseconds(500);
// A longer gap between two looks means that the coordinator was stopped, not that hosts are silent.
constexpr absl::Duration kLongestStep = absl::Seconds(1);

bool HasEveryHostLeft(const job::Training& training) {
  const auto has_left = [](const job::Member& member) { return member.host->last(); };
  return std::ranges::all_of(training.members, has_left) &&
         std::ranges::all_of(training.outsiders, has_left);
}

// A diagnosis reads the whole job, so there are two for each round of reports, not one for each
// host. A host with no rank left may be about to leave, and must learn if a verdict is on its way.
bool IsWorthALook(const v1::WatchRequest& report, const job::JobState& state, int64_t look) {
  const auto is_heard = [](const auto& entry) { return entry.second.heard(); };
  const auto is_live_rank = [](const v1::Process& process) {
    return !process.memberships().empty() && !process.has_exit();
  };
  return look % std::max<int64_t>(1, std::ranges::count_if(state.hosts(), is_heard) / 2) == 0 ||
         std::ranges::none_of(report.processes(), is_live_rank);
}

// The most patient of its hosts' wishes, which a host's silence does not take back.
void AdoptOptions(const job::Training& training, diagnosis::Options& options) {
  bool first = true;
  for (const job::Member* member : training.Everyone()) {
    if (!member->host->has_options()) continue;
    const v1::WatchOptions& wish = member->host->options();
    const auto adopt = [&](double& seconds, double wished) {
      if (wished > 0) seconds = first ? wished : std::max(seconds, wished);
    };
    adopt(options.stall_after, wish.stall_after_seconds());
    adopt(options.busy_after, wish.busy_after_seconds());
    adopt(options.abort_after, wish.abort_after_seconds());
    options.observe_only = wish.observe_only() || (!first && options.observe_only);
    options.gpus_per_rank = std::max(wish.gpus_per_rank(), first ? 0 : options.gpus_per_rank);
    first = false;
  }
}

}  // namespace

v1::WatchResponse Coordinator::Handle(const v1::WatchRequest& report, absl::Time monotonic,
                                      absl::Time wall) {
  const std::string& agent = job::AgentOf(report);
  const auto known = state_.hosts().find(agent);
  // From a stream that its agent has given up, where no answer would be read.
  if (known != state_.hosts().end() && report.sequence() < known->second.report.sequence()) {
    return {};
  }
  const Moment now = Advance(&report, monotonic, wall);
  if (!report.last()) book_.outbox.Welcome(agent, now);
  for (const v1::StackReply& reply : report.stacks()) {
    for (auto& [id, watch] : watches_) watch.AddStacks(agent, reply);
    if (const auto dump = dump_.lock()) dump->AddStacks(agent, reply);
  }
  const bool interrupted = IsInterrupted();
  if (!interrupted) {
    memory_[agent].Look(state_.hosts().at(agent).report, now, book_.outbox);
    if (IsWorthALook(report, state_, now.look)) LookAtTrainings(now);
  }

  v1::WatchResponse response = book_.outbox.Take(agent);
  if (report.last()) book_.outbox.Forget(agent);
  response.set_look(now.look);
  const auto is_pending = [](const auto& entry) { return entry.second.verdict_pending(); };
  response.set_verdict_pending(
      !interrupted && (monotonic < hold_off_until_ || std::ranges::any_of(watches_, is_pending)));
  return response;
}

void Coordinator::Tick(absl::Time monotonic, absl::Time wall) {
  if (state_.hosts().empty() || monotonic - *last_looked_ < kLookWithoutReport) return;
  const Moment now = Advance(nullptr, monotonic, wall);
  if (!IsInterrupted()) LookAtTrainings(now);
}

std::shared_ptr<const StackDump> Coordinator::DumpStacks() {
  std::shared_ptr<StackDump> dump = dump_.lock();
  if (dump == nullptr || dump->complete()) {
    dump_ = dump = std::make_shared<StackDump>(state_, book_.outbox);
  }
  return dump;
}

Moment Coordinator::Advance(const v1::WatchRequest* report, absl::Time monotonic, absl::Time wall) {
  for (const std::string& agent : state_.ForgetAbsentHosts()) {
    book_.outbox.Forget(agent);
    memory_.erase(agent);
  }
  const absl::Duration step =
      monotonic - std::exchange(last_looked_, monotonic).value_or(monotonic);
  state_.Update(absl::ToDoubleSeconds(std::clamp(step, absl::ZeroDuration(), kLongestStep)),
                report);
  return {.look = ++last_look_, .monotonic = monotonic, .wall = wall};
}

// If the user has stopped one host only, the fate of the others is news again after a while.
bool Coordinator::IsInterrupted() const {
  return std::ranges::any_of(state_.hosts(), [](const auto& entry) {
    const job::Host& host = entry.second;
    return host.report.interrupted() && host.silent_seconds < job::kLostAfterSeconds;
  });
}

void Coordinator::LookAtTrainings(const Moment& now) {
  if (now.monotonic < hold_off_until_) return;
  std::map<std::string, TrainingWatch> watches;
  for (const job::Training& training : state_.trainings()) {
    if (HasEveryHostLeft(training)) continue;
    AdoptOptions(training, book_.options);
    watches.insert(watches_.extract(training.id));
    watches.try_emplace(training.id, book_).first->second.Look(training, now);
  }
  watches_ = std::move(watches);
}

}  // namespace hangdog::coordinator
