#include "cli/incident_hooks.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <optional>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "cli/show_text.h"
#include "client/platform/network.h"
#include "client/platform/subprocess.h"
#include "client/platform/system.h"
#include "client/platform/timeout.h"
#include "common/base/clocks.h"
#include "common/text/words.h"
#include "server/http/post.h"
#include "server/http/proxy.h"
#include "server/notify/webhook_body.h"

namespace hangdog::cli {
namespace {

constexpr size_t kMostWaitingHooks = 64;
constexpr int kMostTries = 3;
constexpr int kMostTriesWhenTold = 6;
constexpr absl::Duration kLongestRetryAfter = absl::Minutes(10);
constexpr absl::Duration kPostTimeout = absl::Seconds(10);
constexpr absl::Duration kCommandTimeout = absl::Seconds(60);
// The supervisor gives up on an agent that is silent for 15 s.
constexpr absl::Duration kGraceAtExit = absl::Seconds(10);

absl::Status PostTo(const std::string& url, const v1::Notification& news) {
  // The flag has been checked.
  const http::Url parts = *http::ParseUrl(url);
  const auto proxy = http::ProxyFor(parts, platform::GetVariable);
  if (!proxy.ok()) return proxy.status();
  const http::PostRequest request{
      .url = url,
      .body = status::WebhookBody(parts.address.host, parts.target, news),
      .timeout = kPostTimeout,
      .proxy = *proxy};
  for (int tries = 1;; ++tries) {
    absl::Duration retry_after;
    absl::Status status = http::Post(request, &retry_after);
    const int most = retry_after > absl::ZeroDuration() ? kMostTriesWhenTold : kMostTries;
    if (!absl::IsUnavailable(status) || tries >= most) return status;
    if (retry_after > kLongestRetryAfter) {
      return absl::UnavailableError(absl::StrCat(status.message(), ", and takes no post for ",
                                                 SecondsText(absl::ToDoubleSeconds(retry_after))));
    }
    absl::SleepFor(std::max(retry_after, absl::Seconds(tries)));
  }
}

// The path never becomes part of what the shell parses as code.
std::vector<std::string> ShellCommand(const std::string& command, const std::string& path,
                                      platform::EnvironmentChanges& environment) {
  // At the end of a pipe, as in `| tee log`, the incident's file would be written over.
  const bool has_pipe = absl::StrContains(command, '|');
  if (platform::kWindows) {
    // cmd expands a variable only once, and a path cannot hold a quotation mark.
    environment["HANGDOG_COMMAND_LINE"] =
        has_pipe ? command : absl::StrCat(command, " \"", path, "\"");
    return {platform::GetVariable("ComSpec").value_or("cmd.exe"), "/d", "/v:off", "/c",
            "%HANGDOG_COMMAND_LINE%"};
  }
  std::string script(absl::StripTrailingAsciiWhitespace(command));
  bool names_path = false;
  for (const char* name : {"$1", "${1", "$@", "$HANGDOG_INCIDENT", "${HANGDOG_INCIDENT"}) {
    names_path = names_path || absl::StrContains(script, name);
  }
  if (!names_path && !has_pipe && !script.ends_with(';') && !script.ends_with('&'))
    script += " \"$1\"";
  return {"/bin/sh", "-c", script, "sh", path};
}

absl::Status RunCommand(const std::string& command, const v1::Notification& news) {
  if (news.path().empty()) return absl::NotFoundError("the incident has no file to give it");
  platform::ProgramOptions options{.environment = {{"HANGDOG_INCIDENT", news.path()},
                                                   {"HANGDOG_EVENT", news.event()},
                                                   {"HANGDOG_JOB", news.job()}},
                                   .timeout = kCommandTimeout,
                                   .output_limit = 4096};
  const std::vector<std::string> argv = ShellCommand(command, news.path(), options.environment);
  const absl::StatusOr<platform::ProgramResult> result = platform::RunProgram(argv, options);
  if (!result.ok() || result->ok()) return result.status();
  if (result->timed_out) {
    return absl::DeadlineExceededError(
        absl::StrCat("it was ended after ", absl::ToInt64Seconds(kCommandTimeout), " s"));
  }
  const std::string said(absl::StripAsciiWhitespace(result->err));
  return absl::UnknownError(absl::StrCat(
      result->exit.signal != 0 ? "it died of " + platform::SignalName(result->exit.signal)
                               : absl::StrCat("it exited with status ", result->exit.code),
      said.empty() ? "" : ": ", said.substr(said.find_last_of('\n') + 1)));
}

}  // namespace

// Takes its news in order. Its thread lives only while there is some, and keeps it alive.
class IncidentHooks::Hook : public std::enable_shared_from_this<Hook> {
 public:
  using Action = std::function<absl::Status(const v1::Notification&)>;

  Hook(std::string flag, Action action) : flag_(std::move(flag)), action_(std::move(action)) {}

  void Add(const v1::Notification& news) {
    const absl::MutexLock lock(&mutex_);
    if (waiting_.size() == kMostWaitingHooks) {
      ++dropped_;
      waiting_.pop_front();
    }
    waiting_.push_back(news);
    if (std::exchange(idle_, false))
      platform::RunDetached([self = shared_from_this()] { self->Run(); });
  }

  // Returns false, and does no more, if it is not done in time.
  bool Finish(absl::Duration timeout) {
    {
      const absl::MutexLock lock(&mutex_);
      if (AwaitFlag(mutex_, idle_, timeout)) return true;
      given_up_ = true;
    }
    Complain(absl::StrCat("was cut off, since it had not finished after another ",
                          absl::ToInt64Seconds(kGraceAtExit), " s"));
    return false;
  }

 private:
  void Complain(const std::string& what) const {
    ShowText(absl::StrCat("hangdog: ", flag_, " ", ExcerptText(what), "\n"));
  }

  void Run() {
    while (true) {
      v1::Notification news;
      int dropped = 0;
      {
        const absl::MutexLock lock(&mutex_);
        if (given_up_) return;
        idle_ = waiting_.empty();
        if (idle_) return;
        news = std::move(waiting_.front());
        waiting_.pop_front();
        dropped = std::exchange(dropped_, 0);
      }
      if (dropped > 0) Complain("is too slow, and has missed " + CountText(dropped, "incident"));
      const absl::Status status = action_(news);
      if (!status.ok() && !HasGivenUp()) {
        Complain(absl::StrCat("failed for incident ", news.number(), ": ", status.message()));
      }
    }
  }

  bool HasGivenUp() {
    const absl::MutexLock lock(&mutex_);
    return given_up_;
  }

  const std::string flag_;
  const Action action_;
  absl::Mutex mutex_;
  std::deque<v1::Notification> waiting_ ABSL_GUARDED_BY(mutex_);
  int dropped_ ABSL_GUARDED_BY(mutex_) = 0;
  bool idle_ ABSL_GUARDED_BY(mutex_) = true;
  bool given_up_ ABSL_GUARDED_BY(mutex_) = false;
};

IncidentHooks::IncidentHooks(const HookFlags& flags) {
  if (!flags.webhook.empty()) {
    hooks_.push_back(std::make_shared<Hook>("--webhook", std::bind_front(PostTo, flags.webhook)));
  }
  if (!flags.command.empty()) {
    hooks_.push_back(
        std::make_shared<Hook>("--on-incident", std::bind_front(RunCommand, flags.command)));
  }
}

void IncidentHooks::Notify(const std::string& job, const v1::IncidentUpdate& update,
                           const std::filesystem::path& saved) {
  if (hooks_.empty()) return;
  const absl::MutexLock lock(&mutex_);
  std::optional<v1::Notification> news = notifier_.Observe(job, update);
  if (!news) return;
  news->set_host(ValidUtf8(platform::HostName()));
  if (!saved.empty()) {
    std::error_code ignored;
    news->set_path(std::filesystem::absolute(saved, ignored).replace_extension(".json").string());
  }
  for (const std::shared_ptr<Hook>& hook : hooks_) hook->Add(*news);
}

void IncidentHooks::Finish() {
  const absl::Time deadline = platform::MonotonicNow() + kGraceAtExit;
  bool finished = true;
  for (const std::shared_ptr<Hook>& hook : hooks_) {
    finished = hook->Finish(deadline - platform::MonotonicNow()) && finished;
  }
  if (finished) return;
  for (const platform::Pid child : platform::ListDescendants(platform::CurrentPid())) {
    if (const auto process = platform::ProcessHandle::Open(child)) process->Kill();
  }
}

}  // namespace hangdog::cli
