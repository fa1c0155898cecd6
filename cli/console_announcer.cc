#include "cli/console_announcer.h"

#include <tuple>

#include "absl/strings/str_cat.h"
#include "cli/show_text.h"
#include "client/platform/files.h"
#include "proto/vocabulary.h"
#include "server/report/atomic_write.h"
#include "server/report/json.h"
#include "server/report/news.h"
#include "server/report/text.h"

namespace hangdog::cli {
namespace {

// The line break first gets clear of a progress bar.
void Show(const std::string& text) { ShowText("\n" + text); }

}  // namespace

void ConsoleAnnouncer::Announce(const v1::IncidentUpdate& update) {
  const v1::Incident& incident = update.incident();
  const absl::StatusOr<std::filesystem::path> saved = folder_.Save(update.number(), incident);
  if (!saved.ok()) Notice(std::string(saved.status().message()));
  const std::string verdict = report::VerdictText(incident, saved.ok() ? saved->string() : "");

  v1::Incident& before = shown_[update.number()];
  const bool is_news = report::IsNewVerdict(before, incident);
  const bool quiet_since = platform::StderrFileSize() == stderr_size_;
  if (const std::string news = report::NewsText(before, incident, verdict); !news.empty())
    Show(news);
  if (incident.severity() == severity::kFatal) {
    LeaveCopy(update, verdict);
    to_repeat_ = is_news && command_exited_ ? "" : verdict;
    if (is_news || quiet_since) stderr_size_ = platform::StderrFileSize();
  }
  before = report::Headline(incident);
  listener_(update, saved.value_or(""));
}

void ConsoleAnnouncer::LeaveCopy(const v1::IncidentUpdate& update,
                                 const std::string& verdict) const {
  const std::string stem = (run_dir_ / absl::StrCat("verdict-", update.number())).string();
  // Whoever finds the JSON counts on the text.
  if (!report::WriteAtomically(stem + ".txt", verdict)) {
    std::ignore = report::WriteAtomically(stem + ".json", report::ToJson(update.incident()));
  }
}

void ConsoleAnnouncer::Notice(std::string_view text) {
  if (notices_.emplace(text).second) ShowNotice(std::string(text));
}

void ConsoleAnnouncer::Conclude(bool saw_rank, bool command_failed) {
  if (!saw_rank && shown_.empty()) {
    Notice(
        "saw no rank: no process called init_process_group (or Python ran with -I, -E or -S, or "
        "without this PYTHONPATH)");
  }
  // Only a file shows whether anything has followed the verdict.
  const bool buried = !stderr_size_ || platform::StderrFileSize() != stderr_size_;
  if (command_failed && buried && !to_repeat_.empty()) Show(to_repeat_);
}

}  // namespace hangdog::cli
