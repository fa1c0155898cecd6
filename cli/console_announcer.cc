#include "cli/console_announcer.h"

#include <tuple>

#include "absl/strings/str_cat.h"
#include "cli/show_text.h"
#include "client/platform/files.h"
#include "proto/util/vocabulary.h"
#include "server/incident_files/atomic_write.h"
#include "server/render/json.h"
#include "server/render/text.h"

namespace hangdog::cli {
namespace {

constexpr absl::Duration kPatienceForStderr = absl::Seconds(2);

// The line break first gets clear of a progress bar.
void Show(const std::string& text) { ShowText("\n" + text); }

}  // namespace

void ConsoleAnnouncer::Announce(const v1::IncidentUpdate& update) {
  const v1::Incident& incident = update.incident();
  const IncidentSaver::Saved saved = saver_.Save(update.number(), incident);
  if (!saved.notice.empty()) Notice(saved.notice);
  const std::string verdict = render::VerdictText(incident, saved.path.string());

  v1::Incident& before = shown_[update.number()];
  const bool is_news = render::IsNewVerdict(before, incident);
  const bool is_fatal = incident.severity() == severity::kFatal;
  const auto show = [is_news, is_fatal, last = last_,
                     news = render::UpdateText(before, incident, verdict),
                     to_repeat = is_news && command_exited_ ? "" : verdict] {
    const bool quiet_since = platform::StderrFileSize() == last->stderr_size;
    if (!news.empty()) Show(news);
    if (!is_fatal) return;
    last->text = to_repeat;
    if (is_news || quiet_since) last->stderr_size = platform::StderrFileSize();
  };
  stderr_.Call(show, kPatienceForStderr);
  if (is_fatal) LeaveCopy(update, verdict);
  before = render::Headline(incident);
  listener_(update, saved.path);
}

void ConsoleAnnouncer::LeaveCopy(const v1::IncidentUpdate& update,
                                 const std::string& verdict) const {
  const std::string stem = (run_dir_ / absl::StrCat("verdict-", update.number())).string();
  // Whoever finds the JSON counts on the text.
  if (!render::WriteAtomically(stem + ".txt", verdict)) {
    std::ignore = render::WriteAtomically(stem + ".json", render::ToJson(update.incident()));
  }
}

void ConsoleAnnouncer::Tell(const std::string& text) {
  stderr_.Call([text] { ShowNotice(text); }, kPatienceForStderr);
}

void ConsoleAnnouncer::Notice(std::string_view text) {
  if (notices_.emplace(text).second) Tell(std::string(text));
}

void ConsoleAnnouncer::Conclude(bool saw_rank, bool command_failed) {
  if (!saw_rank && shown_.empty()) {
    Notice(
        "saw no rank: no process called init_process_group (or Python ran with -I, -E or -S, or "
        "without this PYTHONPATH)");
  }
  const auto repeat = [last = last_] {
    // Only a file shows whether anything has followed the verdict.
    const bool buried = !last->stderr_size || platform::StderrFileSize() != last->stderr_size;
    if (buried && !last->text.empty()) Show(last->text);
  };
  if (command_failed) stderr_.Call(repeat, kPatienceForStderr);
  stderr_.Await(kPatienceForStderr);
}

}  // namespace hangdog::cli
