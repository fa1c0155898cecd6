#include "tests/scenarios/stage.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "server/coordinator/coordinator.h"

namespace hangdog::sim {
namespace {

// Exact in binary, so that no time is off by a rounding.
constexpr double kTick = 0.25;
constexpr double kLongestScenario = 120;

std::string Describe(const v1::IncidentRecord& record, const v1::Incident& before) {
  const v1::Incident& incident = record.incident();
  std::string text = absl::StrFormat("#%d ", record.number());
  if (before.summary() == incident.summary() && before.severity() == incident.severity()) {
    return text + incident.outcome() + "\n";
  }
  absl::StrAppendFormat(&text, "%s %s, blames [%s]", incident.severity(), incident.kind(),
                        absl::StrJoin(incident.culprit_ranks(), ", "));
  if (!incident.locations().empty()) {
    absl::StrAppendFormat(&text, ", line %d", incident.locations(0).line());
  }
  const std::string& advice = incident.advice().at(0);
  return absl::StrFormat("%s\n  %s\n  %s\n", text, incident.summary(),
                         advice.substr(0, advice.find(". ")));
}

class Stage {
 public:
  explicit Stage(const Production& production)
      : production_(production), job_(production.program), agents_(production.hosts) {
    coordinator_.emplace(production.options);
  }

  std::string Play() {
    for (job_.Advance(0); job_.now() <= kLongestScenario; job_.Advance(kTick)) {
      if (job_.now() == production_.restart_at) Restart();
      std::vector<int64_t> ended;
      for (int host = 0; host < production_.hosts; ++host) Look(host, ended);
      coordinator_->Tick(Now(), Now());
      for (const int number : coordinator_->outbox().TakeChanges()) {
        const v1::IncidentRecord& record = coordinator_->outbox().record(number);
        Say(Describe(record, std::exchange(saved_[record.number()], record).incident()));
      }
      if (std::ranges::all_of(agents_, &Agent::done)) return Conclude(Time() + "over\n");
      for (int64_t& id : ended) job_.End(id--);
      if (!ended.empty()) Say("ends " + absl::StrJoin(ended, ", ") + "\n");
      if (job_.now() >= production_.network_cut_at) job_.CutNetwork();
    }
    return Conclude("runs on\n");
  }

 private:
  struct Agent {
    v1::WatchResponse answer;
    int64_t sequence = 0;
    std::set<int> told;
    bool done = false;
  };

  absl::Time Now() const { return absl::UnixEpoch() + absl::Seconds(job_.now()); }
  std::string Time() const { return absl::StrFormat("%g s: ", job_.now()); }
  void Say(const std::string& text) { output_ += Time() + text; }

  void Restart() {
    coordinator_.emplace(production_.options);
    for (const auto& [number, record] : saved_) coordinator_->outbox().Restore(record);
    for (Agent& agent : agents_) agent.answer.Clear();
  }

  void Look(int host, std::vector<int64_t>& ended) {
    Agent& agent = agents_[host];
    if (agent.done) return;
    v1::WatchRequest report = job_.Report(host, production_.hosts);
    for (v1::Process& process : *report.mutable_processes()) {
      if (!process.has_activity()) continue;
      process.mutable_activity()->set_partly_measured(production_.partly_measured);
    }
    const auto within = [&](double seconds, double from) {
      return job_.now() >= from && job_.now() < from + seconds;
    };
    report.set_interrupted(within(30, production_.signal_at) ||
                           within(30, production_.second_signal_at));
    report.set_interrupted_again(within(2, production_.second_signal_at));
    const bool over = std::ranges::all_of(report.processes(), &v1::Process::has_exit);
    if (host + 1 == production_.hosts && job_.now() >= production_.silent_from &&
        job_.now() < production_.silent_until) {
      agent.done = over;
      return;
    }
    Exchange(report, agent);
    for (const int64_t id : agent.answer.end_process_ids()) {
      const auto process = std::ranges::find(report.processes(), id, &v1::Process::id);
      if (!process->has_exit()) ended.push_back(id);
    }
    agent.done = over && !agent.answer.verdict_pending();
    report.set_last(true);
    if (agent.done) Exchange(report, agent);
  }

  void Exchange(v1::WatchRequest report, Agent& agent) {
    report.set_sequence(++agent.sequence);
    report.set_look(agent.answer.look());
    for (const auto& request : agent.answer.stack_requests()) {
      report.add_stacks()->set_request_id(request.id());
    }
    agent.answer = coordinator_->Handle(report, Now(), Now());
    for (const v1::IncidentUpdate& update : agent.answer.incidents()) {
      agent.told.insert(update.number());
    }
  }

  std::string Conclude(const std::string& last_line) {
    for (int host = 0; host < production_.hosts; ++host) {
      if (agents_[host].told.size() == saved_.size()) continue;
      absl::StrAppendFormat(&output_, "host%d was told only of [%s]\n", host,
                            absl::StrJoin(agents_[host].told, ", "));
    }
    return output_ + last_line;
  }

  const Production& production_;
  Simulator job_;
  std::optional<coordinator::Coordinator> coordinator_;
  std::vector<Agent> agents_;
  std::map<int, v1::IncidentRecord> saved_;
  std::string output_;
};

}  // namespace

std::string Play(const Production& production) { return Stage(production).Play(); }

}  // namespace hangdog::sim
