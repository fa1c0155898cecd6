#include "server/diagnosis/forecast/trend.h"

#include <algorithm>

namespace hangdog::forecast {
namespace {

// Until it stops, loading a dataset looks just like a leak. So growth counts only in a pool that
// is this full, and only once the time left is short next to the time that it has lasted.
constexpr double kLeastFill = 0.82;
constexpr double kShortestGrowthSeconds = 1.5;
constexpr double kLeastNoticeSeconds = 5;
constexpr double kNoticeShare = 1.0 / 15;
// Few jobs take this long to start, so longer growth earns an earlier warning.
constexpr double kLongestStartSeconds = 1800;
constexpr double kLongNoticeShare = 1.0 / 5;
// Growth in steps gets its warning when the next step does not fit, with room for uneven steps.
constexpr double kNoticePauses = 1.25;

// Growth is steady if each third of its time has at least half of its share.
std::optional<Growth> SteadyGrowth(const History& peaks, const History::Point& start,
                                   double limit) {
  constexpr int kParts = 3;
  const History::Point& end = peaks.points().back();
  Growth growth = {.seconds = end.seconds - start.seconds, .bytes = end.bytes - start.bytes};
  if (growth.seconds < kShortestGrowthSeconds) return std::nullopt;
  growth.pause = growth.seconds;
  double from = start.seconds;
  for (int part = 1; part <= kParts; ++part) {
    // A sample that falls on the boundary belongs to the earlier part, even if it is a little late.
    const double to = start.seconds + (growth.seconds * (part + 0.05) / kParts);
    if (peaks.At(to) - peaks.At(from) < growth.bytes / kParts / 2) return std::nullopt;
    double longest_pause = 0;
    for (const History::Point& point : peaks.Between(from, to)) {
      longest_pause = std::max(longest_pause, point.longest_pause);
    }
    growth.pause = std::min(growth.pause, longest_pause);
    from = to;
  }
  growth.seconds_left = std::max(limit - end.bytes, 0.0) * growth.seconds / growth.bytes;
  return growth;
}

double NoticeSeconds(const Growth& growth) {
  const double share = growth.seconds >= kLongestStartSeconds ? kLongNoticeShare : kNoticeShare;
  return std::max({kLeastNoticeSeconds, growth.seconds * share, growth.pause * kNoticePauses});
}

}  // namespace

std::optional<Growth> FindAlarmingGrowth(const History& peaks, double limit) {
  if (peaks.points().empty() || peaks.points().back().bytes < limit * kLeastFill) {
    return std::nullopt;
  }
  // Stretches that differ in length by less than a tenth tell the same story.
  const double end = peaks.points().back().seconds;
  double next_start = peaks.points().front().seconds;
  for (const History::Point& start : peaks.points()) {
    if (start.seconds < next_start) continue;
    next_start = start.seconds + ((end - start.seconds) / 10);
    const std::optional<Growth> growth = SteadyGrowth(peaks, start, limit);
    if (growth && growth->seconds_left <= NoticeSeconds(*growth)) return growth;
  }
  return std::nullopt;
}

}  // namespace hangdog::forecast
