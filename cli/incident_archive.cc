#include "cli/incident_archive.h"

#include <fstream>

#include "absl/strings/str_format.h"
#include "cli/notice.h"
#include "cli/show_text.h"
#include "client/launch/messages.h"
#include "server/report/incident_folder.h"
#include "server/report/news.h"
#include "server/report/text.h"

namespace hangdog::cli {

std::filesystem::path IncidentArchive::FolderOf(int64_t job) const {
  return folder_ / absl::StrFormat("job-%06d", job);
}

std::filesystem::path IncidentArchive::Announce(int64_t job, const std::string& name,
                                                const v1::IncidentUpdate& update) {
  const v1::Incident& incident = update.incident();
  report::IncidentFolder folder(FolderOf(job), "--state-dir");
  folder.Adopt(update.number());
  const absl::StatusOr<std::filesystem::path> saved = folder.Save(update.number(), incident);
  if (!saved.ok()) ShowNotice(saved.status().message());
  const std::filesystem::path path = saved.value_or("");

  const absl::MutexLock lock(&mutex_);
  if (!shown_.contains(job)) std::ofstream(FolderOf(job) / "job-name.txt") << name << "\n";
  v1::Incident& before = shown_[job][update.number()];
  const std::string news =
      report::NewsText(before, incident, report::VerdictText(incident, path.string()));
  if (!news.empty()) {
    ShowText("\nhangdog: in job " + launch::Printable(name) + ":\n" + news);
  }
  before = report::Headline(incident);
  return path;
}

bool IncidentArchive::Has(int64_t job, int number) const {
  std::error_code ignored;
  // The JSON is written last.
  return std::filesystem::exists(FolderOf(job) / absl::StrFormat("incident-%03d.json", number),
                                 ignored);
}

void IncidentArchive::Remove(int64_t job) {
  std::error_code ignored;
  std::filesystem::remove_all(FolderOf(job), ignored);
  const absl::MutexLock lock(&mutex_);
  shown_.erase(job);
}

}  // namespace hangdog::cli
