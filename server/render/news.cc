#include "server/render/news.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "server/render/layout.h"
#include "server/render/text.h"

namespace hangdog::render {

v1::Incident Headline(const v1::Incident& incident) {
  v1::Incident headline;
  headline.set_kind(incident.kind());
  headline.set_severity(incident.severity());
  headline.set_recovered(incident.recovered());
  headline.set_outcome(incident.outcome());
  *headline.mutable_culprit_ranks() = incident.culprit_ranks();
  return headline;
}

bool IsNewVerdict(const v1::Incident& before, const v1::Incident& now) {
  return before.kind() != now.kind() || before.severity() != now.severity() ||
         !std::ranges::equal(before.culprit_ranks(), now.culprit_ranks());
}

std::string NewsText(const v1::Incident& before, const v1::Incident& now,
                     const std::string& verdict) {
  std::string recovery = now.recovered() && !before.recovered() ? RecoveredText(now) : "";
  if (IsNewVerdict(before, now)) return verdict + recovery;
  if (now.recovered() || now.outcome() == before.outcome()) return recovery;
  return absl::StrCat("hangdog: ", Harmless(now.outcome()), ".\n");
}

}  // namespace hangdog::render
