#include "client/doctor/checks.h"

#include <algorithm>
#include <utility>

#include "common/text/format.h"
#include "proto/util/vocabulary.h"

namespace hangdog::doctor {

Check Check::Problem(std::string topic, v1::Incident incident) {
  return {.topic = std::move(topic), .summary = incident.summary(), .problem = std::move(incident)};
}

Check Check::Problem(std::string topic, std::string_view kind, bool fatal, std::string summary,
                     const std::vector<std::string>& evidence,
                     const std::vector<std::string>& advice) {
  v1::Incident incident =
      NewIncident(kind, fatal ? severity::kFatal : severity::kWarning, std::move(summary));
  for (const std::string& sentence : evidence) {
    if (!sentence.empty()) incident.add_evidence(sentence);
  }
  for (const std::string& sentence : advice) {
    if (!sentence.empty()) incident.add_advice(sentence);
  }
  return Problem(std::move(topic), std::move(incident));
}

Check Check::Skipped(std::string topic, std::string reason) {
  return {.topic = std::move(topic), .summary = std::move(reason), .skipped = true};
}

bool Check::failed() const { return problem && problem->severity() == severity::kFatal; }

std::string Sentence(absl::string_view message) {
  if (message.empty()) return "";
  return Capitalized(ExcerptText(std::string(message))) + (message.back() == '.' ? "" : ".");
}

Plan MakePlan(std::optional<int> ranks, int workers, std::optional<int> gpus_per_rank,
              const v1::GpuInventory& gpus) {
  Plan plan = {.workers = workers, .guessed = !ranks && !gpus_per_rank};
  plan.gpus_per_rank = gpus_per_rank.value_or(plan.guessed && gpus.visible().empty() ? 0 : 1);
  const int fitting = plan.gpus_per_rank > 0 ? gpus.visible_size() / plan.gpus_per_rank : 0;
  plan.ranks = ranks.value_or(std::max(fitting, 1));
  return plan;
}

v1::IncidentList ListIncidents(const std::vector<Check>& checks) {
  std::vector<const Check*> problems;
  for (const Check& check : checks) {
    if (check.problem) problems.push_back(&check);
  }
  std::ranges::stable_sort(problems, {}, [](const Check* check) {
    return std::pair(!check->failed(),
                     check->topic == topic::kMemory || check->topic == topic::kShm);
  });
  v1::IncidentList list;
  for (const Check* check : problems) *list.add_incidents() = *check->problem;
  return list;
}

}  // namespace hangdog::doctor
