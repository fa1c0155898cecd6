#include "server/view/notification.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "server/report/layout.h"
#include "server/view/job_view.h"

namespace hangdog::view {
namespace {

constexpr size_t kMostRemembered = 65536;

// Chat services read <...> as a link or a mention.
std::string ChatText(const std::string& job, const v1::Incident& incident) {
  const std::string text = absl::StrCat("hangdog: ", job == "default" ? "" : "job " + job + ": ",
                                        incident.recovered() ? "recovered" : incident.severity(),
                                        ": ", incident.summary());
  return absl::StrReplaceAll(report::Shortened(report::Harmless(text), 10 * report::kColumns),
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
}

}  // namespace

std::optional<v1::Notification> Notifier::Observe(const std::string& job,
                                                  const v1::IncidentUpdate& update) {
  const v1::Incident& incident = update.incident();
  if (told_.size() >= kMostRemembered) told_.clear();
  const std::string gist = absl::StrCat(incident.time(), incident.kind(), incident.severity(),
                                        incident.recovered() ? "recovered" : "",
                                        absl::StrJoin(incident.culprit_ranks(), ","));
  const std::string before = std::exchange(told_[{job, update.number()}], gist);
  if (before == gist) return std::nullopt;

  v1::Notification notification;
  notification.set_text(ChatText(job, incident));
  notification.set_event(incident.recovered() ? "recovered"
                         : before.empty()     ? "reported"
                                              : "revised");
  notification.set_job(job);
  notification.set_number(update.number());
  *notification.mutable_incident() = Brief(incident);
  notification.mutable_incident()->clear_sources();
  return notification;
}

}  // namespace hangdog::view
