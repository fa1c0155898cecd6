#include "client/agent/reporter.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/base/timings.h"

namespace hangdog::agent {
namespace {

constexpr absl::Duration kMaxPollInterval = absl::Milliseconds(500);
constexpr absl::Duration kRetryAfterRefusal = absl::Seconds(5);

}  // namespace

void Reporter::Send(v1::WatchRequest report) {
  sent_ = true;
  link_.Send(std::move(report));
}

std::optional<v1::WatchResponse> Reporter::Receive(absl::Duration timeout, absl::Time now) {
  const absl::Duration interval = now - std::exchange(last_poll_, now).value_or(now);
  if (auto received = sent_ ? link_.Receive(timeout) : std::nullopt) {
    sent_ = false;
    CoordinatorLink::Answer& answer = *received;
    const bool was_refused = !failure_.ok() && !absl::IsUnavailable(failure_);
    failure_ = answer.status();
    if (answer.ok()) {
      unanswered_for_ = absl::ZeroDuration();
      if (std::exchange(in_outage_, false)) {
        notice_("the coordinator answers, so the job is watched again");
      }
      DropKnownIncidents(*answer);
      return *std::move(answer);
    }
    const bool refused = !absl::IsUnavailable(failure_);
    retry_at_ = now + (refused ? kRetryAfterRefusal : kTimings.reconnect_period);
    if (refused && !was_refused) DeclareOutage();
  }
  if (sent_ || !failure_.ok()) unanswered_for_ += std::min(interval, kMaxPollInterval);
  if (!in_outage_ && unanswered_for_ >= kTimings.coordinator_timeout) DeclareOutage();
  return std::nullopt;
}

void Reporter::Conclude() {
  if (!in_outage_ && !failure_.ok()) DeclareOutage();
}

void Reporter::DeclareOutage() {
  in_outage_ = true;
  notice_(absl::StrCat(
      "the job goes on unwatched for now: ",
      failure_.ok() ? "cannot reach the coordinator: it does not answer" : failure_.message()));
}

void Reporter::DropKnownIncidents(v1::WatchResponse& response) {
  google::protobuf::RepeatedPtrField<v1::IncidentUpdate> updates;
  for (v1::IncidentUpdate& update : *response.mutable_incidents()) {
    const int next = static_cast<int>(told_.size()) + 1;
    Told& told =
        told_.try_emplace({update.number(), update.incident().time()}, Told{next}).first->second;
    const size_t digest = std::hash<std::string>()(update.incident().SerializeAsString());
    if (std::exchange(told.digest, digest) == digest) continue;
    update.set_number(told.number);
    updates.Add(std::move(update));
  }
  response.mutable_incidents()->Swap(&updates);
}

}  // namespace hangdog::agent
