// The views of a coordinator in this process.
#ifndef HANGDOG_SERVER_JOBS_HUB_SOURCE_H_
#define HANGDOG_SERVER_JOBS_HUB_SOURCE_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "server/status/source.h"

namespace hangdog::jobs {
class Hub;
}

namespace hangdog::status {

class HubSource final : public Source {
 public:
  // `hub` must outlive the source.
  explicit HubSource(jobs::Hub& hub) : hub_(hub) {}

  // The thousand that were used last.
  absl::StatusOr<v1::ListJobsResponse> ListJobs() override;
  absl::StatusOr<v1::JobView> GetJob(const std::string& job) override;
  absl::StatusOr<v1::Incident> GetIncident(const std::string& job, int number) override;
  absl::StatusOr<v1::TakeStacksResponse> TakeStacks(const std::string& job) override;
  // Waits no longer once `cancelled` says so.
  absl::StatusOr<v1::TakeStacksResponse> TakeStacks(const std::string& job,
                                                    absl::FunctionRef<bool()> cancelled);

 private:
  jobs::Hub& hub_;
};

}  // namespace hangdog::status

#endif  // HANGDOG_SERVER_JOBS_HUB_SOURCE_H_
