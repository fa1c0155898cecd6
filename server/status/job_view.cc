#include "server/status/job_view.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_map>

#include "absl/strings/str_cat.h"
#include "server/diagnosis/analysis/waits.h"
#include "server/status/picture.h"
#include "server/status/states.h"

namespace hangdog::status {
namespace {

using membership::Member;
using membership::Training;

constexpr size_t kMostTrainings = 8;
constexpr int kMostIncidents = 20;
constexpr int kMostLimits = 20;

bool IsLive(const Training& training) {
  return std::ranges::any_of(training.Everyone(), [](const Member* member) {
    return member->alive() && !member->host->last();
  });
}

// What all parts of a view rest on.
class Survey {
 public:
  explicit Survey(const JobFacts& job) : watched_(job.watched) {
    const Training* last = nullptr;
    for (const Training& training : *job.trainings) {
      if (!job.incidents.empty()) NoteSeats(training);
      const bool is_live = IsLive(training);
      if (is_live) live_.insert(&training);
      if (training.solo) continue;
      last = &training;
      if (is_live) shown_.push_back(&training);
    }
    if (shown_.empty() && last != nullptr) shown_.push_back(last);
  }

  const std::vector<const Training*>& shown() const { return shown_; }

  // Null if it is about a host, or its training is no longer known.
  const Training* TrainingOf(const v1::Incident& incident) const {
    const auto found = seats_.find(incident.picture().training());
    return found == seats_.end() ? nullptr : found->second;
  }

  bool IsOpen(const v1::Incident& incident) const {
    return watched_ && !incident.recovered() && live_.contains(TrainingOf(incident));
  }

 private:
  void NoteSeats(const Training& training) {
    for (const Member& member : training.members) {
      seats_[SeatText(member, member.membership->number())] = &training;
      seats_.try_emplace(SeatText(member, 0), &training);
    }
    for (const Member& outsider : training.outsiders) seats_[SeatText(outsider, 0)] = &training;
  }

  bool watched_;
  std::set<const Training*> live_;
  std::vector<const Training*> shown_;
  std::unordered_map<std::string, const Training*> seats_;
};

v1::JobSummary SummaryOf(const JobFacts& job, const Survey& survey) {
  const std::vector<const Training*>& shown = survey.shown();
  v1::JobSummary summary;
  summary.set_name(job.name);
  summary.set_incident_count(job.incidents.empty() ? 0 : job.incidents.rbegin()->first);
  std::set<std::string> hosts;
  for (const Training* training : shown) {
    const auto known = static_cast<int>(training->members.size() + training->outsiders.size());
    summary.set_ranks(summary.ranks() + (training->world_size > 0 ? training->world_size : known));
    for (const Member* member : training->Everyone()) hosts.insert(member->host->host());
  }
  summary.set_hosts(static_cast<int>(hosts.size()));

  summary.set_state(!job.watched    ? job_state::kEnded
                    : shown.empty() ? job_state::kStarting
                                    : job_state::kRunning);
  for (const auto& [number, incident] : job.incidents) {
    const bool fatal = incident->severity() == severity::kFatal;
    // Until another training begins, a launcher that lingers is no sign of health.
    const Training* training = survey.TrainingOf(*incident);
    const bool last_word = fatal && !shown.empty() && shown.back() == training;
    if (!job.watched) {
      if (last_word || (fatal && shown.empty() && training != nullptr)) {
        summary.set_verdict(incident->summary());
      }
    } else if (last_word ||
               (survey.IsOpen(*incident) && (fatal || summary.state() != job_state::kFatal))) {
      summary.set_state(fatal ? job_state::kFatal : job_state::kWarning);
      summary.set_verdict(incident->summary());
    }
  }
  return summary;
}

std::vector<int> CulpritsIn(const Training& training, const JobFacts& job, const Survey& survey) {
  std::vector<int> culprits;
  for (const auto& [number, incident] : job.incidents) {
    if (incident->recovered() || survey.TrainingOf(*incident) != &training) continue;
    culprits.insert(culprits.end(), incident->culprit_ranks().begin(),
                    incident->culprit_ranks().end());
  }
  return culprits;
}

void AddLimits(const Training& training, v1::JobView& view) {
  for (const Member* member : training.Everyone()) {
    for (const std::string& limit : member->process->limits()) {
      if (view.limits_size() < kMostLimits && std::ranges::count(view.limits(), limit) == 0) {
        view.add_limits(limit);
      }
    }
  }
}

bool IsHeldUp(const Training* training) {
  return std::ranges::any_of(training->members, [](const membership::Member& member) {
    return member.lost() || diagnosis::IsBlocked(member);
  });
}

}  // namespace

v1::Incident Brief(const v1::Incident& whole) {
  v1::Incident brief;
  brief.set_format_version(kFormatVersion);
  brief.set_kind(whole.kind());
  brief.set_severity(whole.severity());
  brief.set_recovered(whole.recovered());
  brief.set_summary(whole.summary());
  brief.set_outcome(whole.outcome());
  brief.set_time(whole.time());
  brief.set_likely(whole.likely());
  *brief.mutable_culprit_ranks() = whole.culprit_ranks();
  *brief.mutable_evidence() = whole.evidence();
  *brief.mutable_advice() = whole.advice();
  *brief.mutable_locations() = whole.locations();
  *brief.mutable_rows() = whole.rows();
  *brief.mutable_sources() = whole.sources();
  return brief;
}

v1::JobSummary Summarize(const JobFacts& job) { return SummaryOf(job, Survey(job)); }

v1::JobView ViewOf(const JobFacts& job) {
  const Survey survey(job);
  v1::JobView view;
  *view.mutable_summary() = SummaryOf(job, survey);
  std::vector<const Training*> drawn = survey.shown();
  if (drawn.size() > kMostTrainings) {
    view.add_limits(absl::StrCat("Only ", kMostTrainings, " of this job's ", drawn.size(),
                                 " trainings are shown, those that are held up first."));
    std::ranges::stable_partition(drawn, IsHeldUp);
    drawn.resize(kMostTrainings);
  }
  for (const Training* training : drawn) {
    *view.add_trainings() = Draw(*training, CulpritsIn(*training, job, survey));
    AddLimits(*training, view);
  }
  for (const auto& [number, incident] : std::views::reverse(job.incidents)) {
    const bool open = survey.IsOpen(*incident);
    if (view.incidents_size() >= (open ? 2 * kMostIncidents : kMostIncidents)) continue;
    v1::NumberedIncident& entry = *view.add_incidents();
    entry.set_number(number);
    entry.set_open(open);
    *entry.mutable_incident() = Brief(*incident);
  }
  return view;
}

}  // namespace hangdog::status
