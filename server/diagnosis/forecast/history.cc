#include "server/diagnosis/forecast/history.h"

#include <algorithm>
#include <utility>

namespace hangdog::forecast {
namespace {

// Thinning leaves gaps of at most this share of their age, which makes fewer than 450 points of a
// year at ten samples a second.
constexpr double kGapPerAge = 0.1;
constexpr size_t kMostPoints = 512;

}  // namespace

void History::Add(double seconds, double bytes) {
  if (!points_.empty() && seconds <= points_.back().seconds) {
    points_.back().bytes = bytes;
    return;
  }
  const double pause = points_.empty() ? 0 : seconds - points_.back().seconds;
  points_.push_back({.seconds = seconds, .bytes = bytes, .longest_pause = pause});
  if (points_.size() >= kMostPoints) Thin();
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

}  // namespace hangdog::forecast
