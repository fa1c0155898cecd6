// Where `hangdog status`, the live page and the metrics get what they show.
#ifndef HANGDOG_PROTO_UTIL_VIEW_SOURCE_H_
#define HANGDOG_PROTO_UTIL_VIEW_SOURCE_H_

#include <string>

#include "absl/status/statusor.h"
#include "hangdog/v1/view.pb.h"

namespace hangdog {

// Thread-safe. view.proto has the meaning of each call and its errors.
class ViewSource {
 public:
  virtual ~ViewSource() = default;

  virtual absl::StatusOr<v1::ListJobsResponse> ListJobs() = 0;
  virtual absl::StatusOr<v1::JobView> GetJob(const std::string& job) = 0;
  virtual absl::StatusOr<v1::Incident> GetIncident(const std::string& job, int number) = 0;
  // Blocks for up to 12 s.
  virtual absl::StatusOr<v1::TakeStacksResponse> TakeStacks(const std::string& job) = 0;
};

}  // namespace hangdog

#endif  // HANGDOG_PROTO_UTIL_VIEW_SOURCE_H_
