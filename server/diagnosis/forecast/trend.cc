#include "server/diagnosis/forecast/trend.h"

#include <algorithm>
#include <utility>

namespace hangdog::forecast {
namespace {

// Thinning leaves gaps of at most this share of their age, which makes fewer than 450 points of a
// year at ten samples a second.
constexpr double kGapPerAge = 0.1;
constexpr size_t kMaxPoints = 512;

// Until it stops, loading a dataset looks just like a leak. So growth counts only in a pool that
// is this full, and only once the time left is short next to the time that it has lasted.
constexpr double kMinFill = 0.82;
constexpr double kMinGrowthSeconds = 1.5;
constexpr double kMinNoticeSeconds = 5;
constexpr double kNoticeShare = 1.0 / 15;
// Few jobs take this long to start, so longer growth earns an earlier warning.
constexpr double kMaxStartSeconds = 1800;
constexpr double kLongNoticeShare = 1.0 / 5;
// Growth in steps gets its warning when the next step does not fit, with room for uneven steps.
constexpr double kNoticePauses = 1.25;

// Growth is steady if each third of its time has at least half of its share.
std::optional<Growth> SteadyGrowth(const History& peaks, const History::Point& start,
                                   double limit) {
  constexpr int kParts = 3;
  const History::Point& end = peaks.points().back();
  Growth growth = {.seconds = end.seconds - start.seconds, .bytes = end.bytes - start.bytes};
  if (growth.seconds < kMinGrowthSeconds) return std::nullopt;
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
  const double share = growth.seconds >= kMaxStartSeconds ? kLongNoticeShare : kNoticeShare;
  return std::max({kMinNoticeSeconds, growth.seconds * share, growth.pause * kNoticePauses});
}

}  // namespace

void History::Add(double seconds, double bytes) {
  if (!points_.empty() && seconds <= points_.back().seconds) {
    points_.back().bytes = bytes;
    return;
  }
  const double pause = points_.empty() ? 0 : seconds - points_.back().seconds;
  points_.push_back({.seconds = seconds, .bytes = bytes, .longest_pause = pause});
  if (points_.size() >= kMaxPoints) Thin();
}

std::span<const History::Point> History::Between(double from, double to) const {
  return {std::ranges::upper_bound(points_, from, {}, &Point::seconds),
          std::ranges::upper_bound(points_, to, {}, &Point::seconds)};
}

double History::At(double seconds) const {
  const auto after = std::ranges::upper_bound(points_, seconds, {}, &Point::seconds);
  return after == points_.begin() ? after->bytes : std::prev(after)->bytes;
}

void History::Thin() {
  const double now = points_.back().seconds;
  std::vector<Point> kept = {points_.front()};
  for (size_t i = 1; i + 1 < points_.size(); ++i) {
    Point& next = points_[i + 1];
    if (next.seconds - kept.back().seconds <= (now - next.seconds) * kGapPerAge) {
      next.longest_pause = std::max(next.longest_pause, points_[i].longest_pause);
    } else {
      kept.push_back(points_[i]);
    }
  }
  kept.push_back(points_.back());
  points_ = std::move(kept);
}

std::optional<Growth> FindAlarmingGrowth(const History& peaks, double limit) {
  if (peaks.points().empty() || peaks.points().back().bytes < limit * kMinFill) {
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
