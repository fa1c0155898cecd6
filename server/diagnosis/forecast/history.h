#ifndef HANGDOG_SERVER_DIAGNOSIS_FORECAST_HISTORY_H_
#define HANGDOG_SERVER_DIAGNOSIS_FORECAST_HISTORY_H_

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

}  // namespace hangdog::forecast

#endif  // HANGDOG_SERVER_DIAGNOSIS_FORECAST_HISTORY_H_
