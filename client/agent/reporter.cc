#include "client/agent/reporter.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "client/platform/subprocess.h"
#include "client/platform/timeout.h"
#include "common/text/redactor.h"

namespace hangdog::agent {
namespace {

// In this time a coordinator can be started or restarted unremarked.
constexpr absl::Duration kBeforeOutage = absl::Seconds(5);
constexpr absl::Duration kLongestLook = absl::Milliseconds(500);
constexpr absl::Duration kBetweenTries = absl::Milliseconds(500);
constexpr absl::Duration kAfterRefusal = absl::Seconds(5);

}  // namespace

// What the thread shares with the reporter, which it may outlive.
class Reporter::Courier {
 public:
  using Answer = absl::StatusOr<v1::WatchResponse>;

  explicit Courier(std::shared_ptr<CoordinatorLink> link) : link_(std::move(link)) {}

  // One at a time.
  std::future<Answer> Carry(v1::WatchRequest report) {
    std::packaged_task<Answer()> errand([this, report = std::move(report)]() mutable {
      redactor_.Redact(report);
      return link_->Exchange(report);
    });
    std::future<Answer> answer = errand.get_future();
    const std::scoped_lock lock(mutex_);
    errand_ = std::move(errand);
    changed_.notify_one();
    return answer;
  }

  void Dismiss() {
    const std::scoped_lock lock(mutex_);
    dismissed_ = true;
    changed_.notify_one();
  }

  void Run() {
    while (true) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return dismissed_ || errand_.valid(); });
      if (dismissed_) return;
      std::packaged_task<Answer()> errand = std::move(errand_);
      lock.unlock();
      errand();
    }
  }

 private:
  const std::shared_ptr<CoordinatorLink> link_;
  const Redactor redactor_{platform::EnvironmentWith({})};
  std::mutex mutex_;
  std::condition_variable changed_;
  std::packaged_task<Answer()> errand_;
  bool dismissed_ = false;
};

Reporter::Reporter(std::shared_ptr<CoordinatorLink> link,
                   std::function<void(const std::string&)> notice)
    : courier_(std::make_shared<Courier>(std::move(link))), notice_(std::move(notice)) {
  platform::RunDetached([courier = courier_] { courier->Run(); });
}

Reporter::~Reporter() { courier_->Dismiss(); }

void Reporter::Send(v1::WatchRequest report) { answer_ = courier_->Carry(std::move(report)); }

std::optional<v1::WatchResponse> Reporter::Receive(absl::Duration patience, absl::Time now) {
  const absl::Duration since_last_look = now - std::exchange(last_look_, now).value_or(now);
  if (answer_.valid() &&
      answer_.wait_for(absl::ToChronoMilliseconds(patience)) == std::future_status::ready) {
    absl::StatusOr<v1::WatchResponse> answer = answer_.get();
    const bool was_refused = !failure_.ok() && !absl::IsUnavailable(failure_);
    failure_ = answer.status();
    if (answer.ok()) {
      unanswered_for_ = absl::ZeroDuration();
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
  if (answer_.valid() || !failure_.ok()) unanswered_for_ += std::min(since_last_look, kLongestLook);
  if (!in_outage_ && unanswered_for_ >= kBeforeOutage) DeclareOutage();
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
