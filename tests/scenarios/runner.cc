#include "tests/scenarios/runner.h"

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tests/server/coordinator/exchange.h"

namespace hangdog::sim {
namespace {

// Exact in binary, so that no time is off by a rounding.
constexpr double kTick = 0.25;
constexpr double kMaxSeconds = 120;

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

class Runner {
 public:
  explicit Runner(const Scenario& scenario)
      : scenario_(scenario),
        cluster_(scenario.program, scenario.cluster, std::bind_front(&Runner::Exchange, this)),
        streams_(scenario.cluster.hosts) {
    StartCoordinator();
  }

  std::string Run() {
    for (job_.Advance(0); job_.now() <= kMaxSeconds; job_.Advance(kTick)) {
      const double now = job_.now();
      if (now == scenario_.restart_at) StartCoordinator();
      if (now == scenario_.signal_at || now == scenario_.second_signal_at) cluster_.Interrupt();
      cluster_.StepAgents();
      coordinator_->Tick(Now(), Now());
      for (const int number : coordinator_->incidents().TakeChanges()) {
        const v1::IncidentRecord& record = coordinator_->incidents().record(number);
        Say(Describe(record, std::exchange(saved_[record.number()], record).incident()));
      }
      if (cluster_.HaveAgentsExited()) return Conclude(Time() + "over\n");
      const std::vector<int> ended = cluster_.DeliverKills();
      if (!ended.empty()) Say("ends " + absl::StrJoin(ended, ", ") + "\n");
      if (now >= scenario_.network_cut_at) job_.CutNetwork();
    }
    return Conclude("runs on\n");
  }

 private:
  struct Stream {
    bool is_new = true;
    // The incidents that its host has been told of.
    std::set<int> told;
  };

  absl::Time Now() const { return absl::UnixEpoch() + absl::Seconds(job_.now()); }
  std::string Time() const { return absl::StrFormat("%g s: ", job_.now()); }
  void Say(const std::string& text) { output_ += Time() + text; }

  void StartCoordinator() {
    coordinator_.emplace(diagnosis::Options());
    for (const auto& [number, record] : saved_) coordinator_->incidents().Restore(record);
    for (Stream& stream : streams_) stream.is_new = true;
  }

  Cluster::Answer Exchange(int host, v1::WatchRequest report) {
    if (host + 1 == std::ssize(streams_) && job_.now() >= scenario_.silent_from &&
        job_.now() < scenario_.silent_until) {
      return absl::UnavailableError("the network is down");
    }
    Stream& stream = streams_[host];
    if (std::exchange(stream.is_new, false)) report.clear_snapshot();
    v1::WatchResponse response = coordinator::Exchange(*coordinator_, report, Now());
    for (const v1::IncidentUpdate& update : response.incidents())
      stream.told.insert(update.number());
    return response;
  }

  std::string Conclude(const std::string& last_line) {
    for (size_t host = 0; host < streams_.size(); ++host) {
      if (streams_[host].told.size() == saved_.size()) continue;
      absl::StrAppendFormat(&output_, "host%d was told only of [%s]\n", host,
                            absl::StrJoin(streams_[host].told, ", "));
    }
    return output_ + last_line;
  }

  const Scenario& scenario_;
  Cluster cluster_;
  Simulator& job_ = cluster_.job();
  std::optional<coordinator::Coordinator> coordinator_;
  std::vector<Stream> streams_;
  std::map<int, v1::IncidentRecord> saved_;
  std::string output_;
};

}  // namespace

std::string RunScenario(const Scenario& scenario) { return Runner(scenario).Run(); }

}  // namespace hangdog::sim
