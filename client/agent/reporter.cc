#include "client/agent/reporter.h"

#include "absl/strings/str_cat.h"
#include "client/platform/timeout.h"

namespace hangdog::agent {
namespace {

// About five seconds, in which a coordinator can be started or restarted unremarked.
constexpr int kLooksBeforeOutage = 25;
constexpr absl::Duration kBetweenTries = absl::Milliseconds(500);
constexpr absl::Duration kAfterRefusal = absl::Seconds(5);

}  // namespace

void Reporter::Send(v1::WatchRequest report) {
  answer_ = platform::StartDetached(
      [link = link_, report = std::move(report)] { return link->Exchange(report); });
}

std::optional<v1::WatchResponse> Reporter::Receive(absl::Duration patience, absl::Time now) {
  if (answer_.valid() &&
      answer_.wait_for(absl::ToChronoMilliseconds(patience)) == std::future_status::ready) {
    absl::StatusOr<v1::WatchResponse> answer = answer_.get();
    const bool was_refused = !failure_.ok() && !absl::IsUnavailable(failure_);
    failure_ = answer.status();
    if (answer.ok()) {
      looks_unanswered_ = 0;
      if (std::exchange(in_outage_, false)) {
        notice_("the coordinator answers, so the job is watched again");
      }
      KeepNews(*answer);
      return *std::move(answer);
    }
    const bool refused = !absl::IsUnavailable(failure_);
    retry_at_ = now + (refused ? kAfterRefusal : kBetweenTries);
    if (refused && !was_refused) DeclareOutage();
  }
  if (!in_outage_ && ++looks_unanswered_ >= kLooksBeforeOutage) DeclareOutage();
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

void Reporter::KeepNews(v1::WatchResponse& response) {
  google::protobuf::RepeatedPtrField<v1::IncidentUpdate> news;
  for (v1::IncidentUpdate& update : *response.mutable_incidents()) {
    const int next = static_cast<int>(told_.size()) + 1;
    Told& told =
        told_.try_emplace({update.number(), update.incident().time()}, Told{next}).first->second;
    const size_t digest = std::hash<std::string>()(update.incident().SerializeAsString());
    if (std::exchange(told.digest, digest) == digest) continue;
    update.set_number(told.number);
    news.Add(std::move(update));
  }
  response.mutable_incidents()->Swap(&news);
}

}  // namespace hangdog::agent
