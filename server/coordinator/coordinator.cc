#include "server/coordinator/coordinator.h"

#include <algorithm>

#include "server/coordinator/stack_dump.h"

namespace hangdog::coordinator {
namespace {

// A longer gap between two calls means that the coordinator was stopped, not that hosts are silent.
constexpr absl::Duration kLongestStep = absl::Seconds(1);

bool HasEveryHostLeft(const membership::Training& training) {
  const auto has_left = [](const membership::Member& member) { return member.host->last(); };
  return std::ranges::all_of(training.members, has_left) &&
         std::ranges::all_of(training.outsiders, has_left);
}

// The most patient of its hosts' wishes, which a host's silence does not take back.
void AdoptOptions(const membership::Training& training, diagnosis::Options& options) {
  bool first = true;
  for (const membership::Member* member : training.Everyone()) {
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
  if (!Take(membership::Report(report), monotonic, wall)) return {};
  Look(monotonic, wall);
  return Answer(membership::AgentOf(report));
}

bool Coordinator::Take(membership::Report report, absl::Time monotonic, absl::Time wall) {
  const std::string agent = membership::AgentOf(*report);
  const auto known = hosts().find(agent);
  // From a stream that its agent has given up, where no answer would be read.
  if (known != hosts().end() && report->sequence() < known->second.report->sequence()) return false;
  Advance(monotonic);
  const Moment now{.look = last_look_, .monotonic = monotonic, .wall = wall};
  rounds_.NoteReport(agent, report->last());
  if (!report->last()) book_.outbox.Welcome(agent, now);
  for (const v1::StackReply& reply : report->stacks()) {
    if (const auto dump = dump_.lock()) dump->AddStacks(agent, reply);
    for (TrainingWatch* watch : pending_) watch->AddStacks(agent, reply);
  }
  const v1::WatchRequest& latest = *state_.Take(std::move(report)).report;
  if (!latest.interrupted()) memory_[agent].Look(latest, now, book_.outbox);
  return true;
}

void Coordinator::Look(absl::Time monotonic, absl::Time wall) {
  Advance(monotonic);
  for (const std::string& agent : state_.ForgetAbsentHosts()) {
    book_.outbox.Forget(agent);
    memory_.erase(agent);
  }
  const Moment now{.look = ++last_look_, .monotonic = monotonic, .wall = wall};
  const bool holds_off = monotonic < hold_off_until_;
  if (!holds_off) LookAtTrainings(now);
  verdict_pending_ = holds_off || !pending_.empty();
  state_.NoteAnswers();
  rounds_.NoteLook(monotonic);
}

v1::WatchResponse Coordinator::Answer(const std::string& agent) {
  const auto host = hosts().find(agent);
  if (host == hosts().end()) return {};
  const v1::WatchRequest& report = *host->second.report;
  v1::WatchResponse response = book_.outbox.Take(agent, report.host());
  if (report.last()) book_.outbox.Forget(agent);
  response.set_look(last_look_);
  response.set_verdict_pending(verdict_pending_);
  return response;
}

bool Coordinator::Tick(absl::Time monotonic, absl::Time wall) {
  Advance(monotonic);
  const bool urgent = verdict_pending_ || !dump_.expired();
  if (!rounds_.IsLookDue(monotonic, hosts().size(), urgent)) return false;
  Look(monotonic, wall);
  return true;
}

std::shared_ptr<const StackDump> Coordinator::DumpStacks() {
  std::shared_ptr<StackDump> dump = dump_.lock();
  if (dump == nullptr || dump->complete()) {
    dump_ = dump = std::make_shared<StackDump>(state_, book_.outbox);
  }
  return dump;
}

void Coordinator::Advance(absl::Time monotonic) {
  const absl::Duration step = monotonic - std::exchange(advanced_, monotonic).value_or(monotonic);
  state_.Pass(absl::ToDoubleSeconds(std::clamp(step, absl::ZeroDuration(), kLongestStep)));
}

void Coordinator::LookAtTrainings(const Moment& now) {
  pending_.clear();
  std::map<std::string, TrainingWatch> watches;
  for (const membership::Training& training : state_.Trainings()) {
    if (HasEveryHostLeft(training)) continue;
    AdoptOptions(training, book_.options);
    watches.insert(watches_.extract(training.id));
    TrainingWatch& watch = watches.try_emplace(training.id, book_).first->second;
    watch.Look(training, now);
    if (watch.verdict_pending()) pending_.push_back(&watch);
  }
  watches_ = std::move(watches);
}

}  // namespace hangdog::coordinator
