// Finds steady growth in the use of a pool of memory.
#ifndef HANGDOG_SERVER_DIAGNOSIS_FORECAST_TREND_H_
#define HANGDOG_SERVER_DIAGNOSIS_FORECAST_TREND_H_

#include <optional>
#include <span>
#include <vector>

namespace hangdog::forecast {

// A quantity over time, in bounded space: the older a stretch, the fewer of its points are kept.
class History {
 public:
  struct Point {
    double seconds = 0;
    double bytes = 0;
    // The longest time between two added points since the kept point before this one.
    double longest_pause = 0;
  };

  // A point that is no later than the last one replaces its value.
  void Add(double seconds, double bytes);

  // Oldest first.
  std::span<const Point> points() const { return points_; }

  // The points in (from, to].
  std::span<const Point> Between(double from, double to) const;

  // The value at a time; before the first point, that point's. The history must not be empty.
  double At(double seconds) const;

 private:
  void Thin();

  std::vector<Point> points_;
};

struct Growth {
  // It has gone on steadily for this long, and added this much.
  double seconds = 0;
  double bytes = 0;
  // From the latest peak to the limit, at the same rate.
  double seconds_left = 0;
  // The usual wait for the next peak.
  double pause = 0;
};

// The longest stretch of steady growth up to the last of `peaks` that is about to reach `limit`.
// `peaks` has a point for each new all-time high. It is peaks that kill, and among them use that
// rises and falls, or has levelled off, shows no growth at all.
std::optional<Growth> FindAlarmingGrowth(const History& peaks, double limit);

}  // namespace hangdog::forecast

#endif  // HANGDOG_SERVER_DIAGNOSIS_FORECAST_TREND_H_
