#include "server/status/status_text.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/text/words.h"
#include "server/render/stack_tree.h"
#include "server/status/rank_ranges.h"
#include "server/status/rank_table.h"
#include "server/status/states.h"

namespace hangdog::status {
namespace {

using render::Lines;

void Say(const std::string& text, Lines& lines) {
  std::ranges::move(render::Wrap(text, "  ", "    "), std::back_inserter(lines));
}

Lines Headline(const v1::JobView& job, bool colour) {
  const v1::JobSummary& summary = job.summary();
  const std::string state = render::Harmless(summary.state());
  const std::string size = summary.ranks() == 0
                               ? (state == job_state::kEnded ? "" : ", no rank has appeared yet")
                               : absl::StrCat(", ", CountText(summary.ranks(), "rank"), " on ",
                                              CountText(summary.hosts(), "host"));
  return {absl::StrCat(JobTitle(job), ": ", Painted(state, state, colour), size)};
}

Lines IncidentLines(const v1::JobView& job) {
  constexpr int kMostShown = 4;
  Lines lines;
  int shown = 0;
  for (const v1::NumberedIncident& entry : job.incidents()) {
    const v1::Incident& incident = entry.incident();
    const bool is_last = entry.number() == job.summary().incident_count();
    const bool matters = entry.open() || (is_last && job.summary().state() == job_state::kEnded) ||
                         (shown == 0 && incident.summary() == job.summary().verdict());
    if (!matters || incident.recovered() || shown == kMostShown) continue;
    ++shown;
    Say(absl::StrCat("Incident ", entry.number(), ", ", incident.severity(), ": ",
                     render::Shortened(render::Harmless(incident.summary()), 3 * render::kColumns)),
        lines);
  }
  if (shown == 0 && !job.summary().verdict().empty()) Say(job.summary().verdict(), lines);
  if (const int others = job.summary().incident_count() - shown; others > 0) {
    Say(CountText(others, shown == 0 ? "earlier incident" : "other incident"), lines);
  }
  return lines;
}

void AddStragglerLines(const v1::Picture& picture, Lines& lines) {
  for (const v1::Straggler& one : picture.stragglers()) {
    const double late = one.late_seconds();
    Say(absl::StrFormat("Straggler: rank %d%s costs the others %.0f%% of their time.", one.rank(),
                        picture.hosts_size() > 1 ? " on " + one.host() : "",
                        100 * one.lost_share()),
        lines);
    Say(absl::StrFormat("It comes last to %.0f%% of the collectives of the %s, by %s.",
                        100 * one.last_share(), one.group(),
                        late < 1 ? absl::StrFormat("%.0f ms", 1000 * late) : SecondsText(late)),
        lines);
  }
  if (picture.paced() && picture.stragglers().empty()) Say("Stragglers: none", lines);
}

// The fullest of each kind.
void AddMemoryLines(const v1::Picture& picture, Lines& lines) {
  std::set<std::string> kinds;
  for (const v1::MemoryGauge& gauge : picture.memory()) {
    if (!kinds.insert(gauge.kind()).second) continue;
    const bool several =
        std::ranges::count(picture.memory(), gauge.kind(), &v1::MemoryGauge::kind) > 1;
    Say(absl::StrCat(several ? "Fullest " + gauge.kind() : Capitalized(gauge.kind()), ": ",
                     BytesText(static_cast<uint64_t>(gauge.used_bytes())), " of ",
                     BytesText(static_cast<uint64_t>(gauge.limit_bytes())),
                     gauge.kind() == "GPU" ? ", " + gauge.name() : "",
                     picture.hosts_size() > 1 ? " on " + gauge.host() : ""),
        lines);
  }
}

}  // namespace

std::string JobTitle(const v1::JobView& job) {
  std::string name = "job " + render::Harmless(job.summary().name());
  if (job.run_pid() == 0) return name;
  const std::string run = absl::StrCat("run ", job.run_pid());
  return job.summary().name() == "default" ? run : absl::StrCat(run, " of ", name);
}

std::string StatusText(const v1::JobView& job, bool colour) {
  std::vector<Lines> paragraphs = {Headline(job, colour), IncidentLines(job)};
  for (const v1::Picture& picture : job.trainings()) {
    paragraphs.push_back(RankTable(picture, colour));
    Lines& notes = paragraphs.emplace_back();
    AddStragglerLines(picture, notes);
    AddMemoryLines(picture, notes);
  }
  Lines& limits = paragraphs.emplace_back();
  for (const std::string& limit : job.limits()) Say(limit, limits);
  return render::Paragraphs(paragraphs);
}

std::string StacksText(const v1::JobView& job, const v1::TakeStacksResponse& stacks) {
  v1::Incident holder;
  *holder.mutable_processes() = stacks.processes();
  for (const v1::Picture& picture : job.trainings()) {
    for (const v1::RankSet& set : picture.sets()) {
      if (!set.culprit()) continue;
      for (const int rank : FromRanges(set.ranks())) holder.add_culprit_ranks(rank);
    }
  }
  Lines tree = render::StackTree(holder);
  tree.insert(tree.begin(), JobTitle(job) + ": stacks, outermost call first (> marks your code)");
  Lines notes = render::StackSources(holder);
  if (!stacks.silent_hosts().empty()) {
    Say(render::Shortened(
            "No answer in time from " + ValidUtf8(absl::StrJoin(stacks.silent_hosts(), ", ")),
            3 * render::kColumns),
        notes);
  }
  return render::Paragraphs({tree, notes});
}

}  // namespace hangdog::status
