#ifndef HANGDOG_SERVER_DIAGNOSIS_FORECAST_TREND_H_
#define HANGDOG_SERVER_DIAGNOSIS_FORECAST_TREND_H_

#include <optional>

#include "server/diagnosis/forecast/history.h"

namespace hangdog::forecast {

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
