#include "cli/incident_archive.h"

#include <system_error>

#include "absl/strings/str_format.h"
#include "cli/notice.h"
#include "cli/show_text.h"
#include "client/supervisor/messages.h"
#include "server/incident_files/incident_folder.h"
#include "server/render/text.h"

namespace hangdog::cli {

namespace fs = std::filesystem;

fs::path IncidentArchive::FolderOf(int64_t job) const {
  return folder_ / absl::StrFormat("job-%06d", job);
}

fs::path IncidentArchive::Announce(int64_t job, const std::string& name,
                                   const v1::IncidentUpdate& update) {
  std::shared_ptr<Job> entry;
  {
    const absl::MutexLock lock(&mutex_);
    std::shared_ptr<Job>& known = jobs_[job];
    if (!known) known = std::make_shared<Job>(render::IncidentFolder(FolderOf(job), name));
    entry = known;
  }
  const v1::Incident& incident = update.incident();
  const absl::MutexLock lock(&entry->mutex);
  const IncidentSaver::Saved saved = entry->saver.Save(update.number(), incident);
  if (std::exchange(entry->notice, saved.notice) != saved.notice && !saved.notice.empty()) {
    ShowNotice(saved.notice);
  }
  v1::Incident& before = entry->shown[update.number()];
  const std::string news =
      render::UpdateText(before, incident, render::VerdictText(incident, saved.path.string()));
  if (!news.empty()) {
    ShowText("\nhangdog: in job " + supervisor::Printable(name) + ":\n" + news);
  }
  before = render::Headline(incident);
  return saved.path;
}

bool IncidentArchive::Has(int64_t job, int number) {
  const auto found = std::make_shared<bool>();
  // The JSON is written last.
  const auto look = [found, path = FolderOf(job) / absl::StrFormat("incident-%03d.json", number)] {
    std::error_code ignored;
    *found = fs::exists(path, ignored);
  };
  return !calls_.Call(look, kPatienceForFolder) || *found;
}

void IncidentArchive::Remove(int64_t job) {
  const auto remove = [folder = FolderOf(job)] {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  };
  calls_.Call(remove, kPatienceForFolder);
  const absl::MutexLock lock(&mutex_);
  jobs_.erase(job);
}

}  // namespace hangdog::cli
