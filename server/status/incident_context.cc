#include "server/status/incident_context.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "server/status/overview.h"

namespace hangdog::status {

void IncidentContext::Add(const std::string& host, const v1::StackReply& reply) {
  constexpr size_t kMaxKept = 1024;
  for (const v1::SourceExcerpt& excerpt : reply.sources()) {
    if (excerpts_.size() >= kMaxKept) break;
    v1::SourceExcerpt& kept = excerpts_[{excerpt.file(), excerpt.first_line()}];
    if (excerpt.lines_size() > kept.lines_size()) kept = excerpt;
  }
  environments_[host].assign(reply.environment().begin(), reply.environment().end());
}

std::vector<v1::SourceExcerpt> IncidentContext::ExcerptsFor(
    const std::vector<const v1::Frame*>& places) const {
  constexpr size_t kMaxExcerpts = 32;
  std::vector<v1::SourceExcerpt> chosen;
  std::set<const v1::SourceExcerpt*> taken;
  for (const v1::Frame* place : places) {
    // The one that has it nearest to its middle.
    const v1::SourceExcerpt* best = nullptr;
    int best_offset = 0;
    const auto end = excerpts_.upper_bound({place->file(), place->line()});
    for (auto entry = excerpts_.lower_bound({place->file(), std::min(0, place->line())});
         entry != end; ++entry) {
      const v1::SourceExcerpt& excerpt = entry->second;
      const int at = place->line() - excerpt.first_line();
      if (at >= excerpt.lines_size()) continue;
      const int offset = std::abs(at - (excerpt.lines_size() / 2));
      if (best != nullptr && offset >= best_offset) continue;
      best = &excerpt;
      best_offset = offset;
    }
    if (best != nullptr && taken.insert(best).second) chosen.push_back(*best);
    if (chosen.size() == kMaxExcerpts) break;
  }
  return chosen;
}

void IncidentContext::AttachTo(const membership::Training& training, v1::Incident& incident) const {
  std::vector<int> culprits(incident.culprit_ranks().begin(), incident.culprit_ranks().end());
  const membership::Member* first = culprits.empty() ? nullptr : training.Find(culprits[0]);
  *incident.mutable_picture() = MakeOverview(training, std::move(culprits));

  std::vector<const v1::Frame*> places;
  for (const v1::Frame& place : incident.locations()) places.push_back(&place);
  for (const v1::Row& row : incident.rows()) places.push_back(&row.where());
  for (v1::SourceExcerpt& excerpt : ExcerptsFor(places)) {
    *incident.add_sources() = std::move(excerpt);
  }

  auto environment = first == nullptr ? environments_.end() : environments_.find(first->key().host);
  if (environment == environments_.end()) environment = environments_.begin();
  if (environment == environments_.end()) return;
  incident.mutable_environment()->Add(environment->second.begin(), environment->second.end());
}

}  // namespace hangdog::status
