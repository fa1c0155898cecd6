#include "server/status/time_split.h"

#include <algorithm>
#include <ranges>

#include "common/text/format.h"
#include "server/status/overview_parts.h"
#include "server/status/rank_ranges.h"
#include "server/wording/bottleneck.h"
#include "server/wording/phrases.h"

namespace hangdog::status {
namespace {

constexpr size_t kMaxRanksWithOwnRow = 16;
constexpr int kMaxStragglers = 8;

v1::TimeShares RowOf(const std::vector<bottleneck::Shares>& ranks) {
  const bottleneck::Shares mean = bottleneck::MeanOf(ranks);
  std::vector<int> numbers(ranks.size());
  std::ranges::transform(ranks, numbers.begin(), &bottleneck::Shares::rank);
  v1::TimeShares row;
  row.set_ranks(ToRanges(numbers));
  row.set_loading(Rounded(mean.loading));
  row.set_work(Rounded(mean.work));
  row.set_waiting(Rounded(mean.waiting));
  row.set_transfer(Rounded(mean.transfer));
  row.set_pause(Rounded(mean.pause));
  return row;
}

void AddStragglers(const membership::Training& training, const bottleneck::Analysis& analysis,
                   v1::Overview& overview) {
  for (const bottleneck::Culprit& culprit : analysis.culprits | std::views::take(kMaxStragglers)) {
    v1::Straggler& straggler = *overview.add_stragglers();
    straggler.set_rank(culprit.rank);
    if (const membership::Member* member = training.Find(culprit.rank)) {
      straggler.set_host(member->host->host());
    }
    straggler.set_group(wording::GroupText({}));
    straggler.set_last_share(Rounded(culprit.longest_share));
    straggler.set_lost_share(Rounded(culprit.share));
    straggler.set_late_seconds(Rounded(culprit.share * analysis.step_seconds));
    straggler.set_samples(static_cast<int>(analysis.samples));
    straggler.set_window_seconds(Rounded(analysis.seconds));
  }
}

}  // namespace

void AddTimeSplit(const membership::Training& training, const Speed& speed,
                  v1::Overview& overview) {
  const bottleneck::Analysis& analysis = *speed.analysis;
  if (analysis.ranks.empty()) return;
  overview.set_paced(true);
  AddStragglers(training, analysis, overview);
  v1::TimeSplit& split = *overview.mutable_time();
  split.set_seconds(Rounded(analysis.seconds));
  *split.mutable_all() = RowOf(analysis.ranks);
  *split.mutable_bottleneck() = *speed.bottleneck;
  for (std::string& limit : wording::TimeLimits(analysis)) split.add_limits(std::move(limit));
  std::vector<bottleneck::Shares> others;
  for (const bottleneck::Shares& rank : analysis.ranks) {
    if (analysis.ranks.size() <= kMaxRanksWithOwnRow ||
        std::ranges::count(overview.stragglers(), rank.rank, &v1::Straggler::rank) > 0) {
      *split.add_rows() = RowOf({rank});
    } else {
      others.push_back(rank);
    }
  }
  if (!others.empty()) *split.add_rows() = RowOf(others);
}

}  // namespace hangdog::status
