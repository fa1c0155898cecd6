// The jobs in Prometheus's text format. No label is a rank, a host or a line, so the number of
// series does not grow with a job's size.
#ifndef HANGDOG_SERVER_STATUS_METRICS_H_
#define HANGDOG_SERVER_STATUS_METRICS_H_

#include <string>
#include <vector>

#include "proto/util/view_source.h"

namespace hangdog::status {

inline constexpr char kMetricsContentType[] = "text/plain; version=0.0.4; charset=utf-8";

// All of `list` are counted, and each of `jobs` gets series of its own.
std::string MetricsText(const v1::ListJobsResponse& list, const std::vector<v1::JobView>& jobs);

// Up to 100 jobs get series of their own: those that run, and of them those with a verdict, first.
absl::StatusOr<std::string> Metrics(ViewSource& source);

}  // namespace hangdog::status

#endif  // HANGDOG_SERVER_STATUS_METRICS_H_
