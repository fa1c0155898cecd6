// The views of a coordinator in this process.
#ifndef HANGDOG_SERVER_VIEW_HUB_SOURCE_H_
#define HANGDOG_SERVER_VIEW_HUB_SOURCE_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "server/view/source.h"

namespace hangdog::hub {
class Hub;
}

namespace hangdog::view {

class HubSource final : public Source {
 public:
  // `hub` must outlive the source.
  explicit HubSource(hub::Hub& hub) : hub_(hub) {}

  // The thousand that were used last.
  absl::StatusOr<v1::ListJobsResponse> ListJobs() override;
  absl::StatusOr<v1::JobView> GetJob(const std::string& job) override;
  absl::StatusOr<v1::Incident> GetIncident(const std::string& job, int number) override;
  absl::StatusOr<v1::TakeStacksResponse> TakeStacks(const std::string& job) override;
  // Waits no longer once `cancelled` says so.
  absl::StatusOr<v1::TakeStacksResponse> TakeStacks(const std::string& job,
                                                    absl::FunctionRef<bool()> cancelled);

 private:
  hub::Hub& hub_;
};

}  // namespace hangdog::view

#endif  // HANGDOG_SERVER_VIEW_HUB_SOURCE_H_
