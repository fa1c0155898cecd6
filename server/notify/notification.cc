#include "server/notify/notification.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/text/format.h"
#include "common/text/layout.h"
#include "re2/re2.h"
#include "server/status/job_view.h"

namespace hangdog::notify {
namespace {

constexpr size_t kMaxRemembered = 65536;

// A message can hold anything, such as a row of the data set, and a chat has many readers. This
// finds it by the words that the diagnosis puts before an exception, or by the usual names of one.
// Returns whether there was a message.
bool DropMessage(std::string& sentence) {
  static const LazyRE2 kMessage = {
      R"((?s)(\b(?:raised|error was|ended with|gave up with|died of|ago of|while handling|send it:))"
      R"( [^\s:]+|\w(?:Error|Exception)): .*?(, from \S+:\d+(?: in \S+)?\.|\.?)$)"};
  return RE2::Replace(&sentence, *kMessage, R"(\1\2)");
}

v1::Incident ForAlert(const v1::Incident& whole) {
  v1::Incident incident = status::Brief(whole);
  incident.clear_sources();
  if (std::string& summary = *incident.mutable_summary(); DropMessage(summary)) {
    summary.erase(summary.find_last_not_of('.') + 1);
    if (!incident.locations().empty()) summary += " at " + PlaceText(incident.locations(0));
  }
  for (std::string& sentence : *incident.mutable_evidence()) DropMessage(sentence);
  DropMessage(*incident.mutable_outcome());
  return incident;
}

}  // namespace

std::string AlertText(const v1::Notification& notification) {
  const v1::Incident& incident = notification.incident();
  const std::string text = absl::StrCat(
      "hangdog: ", notification.job() == "default" ? "" : "job " + notification.job() + ": ",
      incident.recovered() ? "recovered" : incident.severity(), ": ", incident.summary());
  return Shortened(Sanitized(text), 10 * kColumns);
}

std::string EscapedForSlack(const std::string& text) {
  return absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
}

std::optional<v1::Notification> Notifier::Observe(const std::string& job,
                                                  const v1::IncidentUpdate& update) {
  const v1::Incident& incident = update.incident();
  if (last_sent_.size() >= kMaxRemembered) last_sent_.clear();
  const std::string digest = absl::StrCat(incident.time(), incident.kind(), incident.severity(),
                                          incident.recovered() ? "recovered" : "",
                                          absl::StrJoin(incident.culprit_ranks(), ","));
  const std::string before = std::exchange(last_sent_[{job, update.number()}], digest);
  if (before == digest) return std::nullopt;

  v1::Notification notification;
  notification.set_event(incident.recovered() ? "recovered"
                         : before.empty()     ? "reported"
                                              : "revised");
  notification.set_job(job);
  notification.set_number(update.number());
  *notification.mutable_incident() = ForAlert(incident);
  notification.set_text(EscapedForSlack(AlertText(notification)));
  return notification;
}

}  // namespace hangdog::notify
