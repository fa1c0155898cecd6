// A DataLoader worker could not hand a batch over. It says so only on stderr and carries on, and
// its owner waits for that batch for good.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/text/words.h"
#include "server/diagnosis/rules/rules.h"
#include "server/wording/memory_figures.h"
#include "server/wording/wording.h"

namespace hangdog::diagnosis {
namespace {

constexpr double kIdleSeconds = 3;

const v1::Exception* LostBatchOf(const membership::Member& member) {
  if (member.over() || member.activity().idle_seconds() < kIdleSeconds ||
      !member.membership->waits().empty()) {
    return nullptr;
  }
  for (const v1::Process* worker : member.workers) {
    if (!worker->has_exit() && worker->hidden_exception().lost_batch()) {
      return &worker->hidden_exception();
    }
  }
  return nullptr;
}

}  // namespace

std::optional<Finding> FindLostBatch(const Look& look) {
  std::vector<const membership::Member*> owners = look.training.Everyone();
  std::erase_if(owners,
                [](const membership::Member* member) { return LostBatchOf(*member) == nullptr; });
  if (owners.empty()) return std::nullopt;

  const membership::Member& first = *owners.front();
  const v1::Exception& exception = *LostBatchOf(first);
  const signatures::Signature* signature = Recognize(exception);
  if (signature != nullptr && signature->stage != signatures::Stage::kExhaustion)
    signature = nullptr;
  Finding finding = NewFinding(
      signature != nullptr ? signature->kind : kind::kRankStuck, severity::kWarning,
      absl::StrCat("a DataLoader worker of ", NamesOf(owners),
                   " lost a batch that is still awaited", signature != nullptr ? ": it " : "",
                   signature != nullptr ? signature->summary : ""),
      RankList(owners));
  v1::Incident& incident = finding.incident;
  incident.add_evidence(
      absl::StrCat("The worker could not send it: ", ExceptionText(exception), "."));
  if (signature != nullptr) {
    AddMemoryFigures(first, *first.process, incident);
    for (const std::string& advice : signature->advice) incident.add_advice(advice);
  } else {
    incident.add_advice(
        "A batch must pickle, and fit in shared memory. num_workers=0 needs neither.");
  }
  for (const membership::Member* owner : owners) {
    finding.suspects.push_back(
        {.process = owner->key(), .rank = owner->rank, .state = "waiting for the batch"});
    finding.waits.push_back({owner->key()});
  }
  finding.seconds = first.activity().idle_seconds();
  return finding;
}

}  // namespace hangdog::diagnosis
