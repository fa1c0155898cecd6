// The views of a coordinator in this process.
#ifndef HANGDOG_SERVER_JOBS_HUB_SOURCE_H_
#define HANGDOG_SERVER_JOBS_HUB_SOURCE_H_

#include "server/jobs/hub.h"

namespace hangdog::status {

class HubSource final : public ViewSource {
 public:
  explicit HubSource(jobs::Hub& hub) : hub_(hub) {}

  absl::StatusOr<v1::ListJobsResponse> ListJobs() override { return hub_.ListJobs(); }
  absl::StatusOr<v1::JobView> GetJob(const std::string& job) override { return hub_.GetJob(job); }
  absl::StatusOr<v1::Incident> GetIncident(const std::string& job, int number) override {
    return hub_.GetIncident(job, number);
  }
  absl::StatusOr<v1::TakeStacksResponse> TakeStacks(const std::string& job) override {
    return hub_.TakeStacks(job);
  }

 private:
  jobs::Hub& hub_;
};

}  // namespace hangdog::status

#endif  // HANGDOG_SERVER_JOBS_HUB_SOURCE_H_
