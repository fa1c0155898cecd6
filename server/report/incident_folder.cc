#include "server/report/incident_folder.h"

#include <algorithm>
#include <string>
#include <system_error>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "server/report/atomic_write.h"
#include "server/report/html.h"
#include "server/report/json.h"
#include "server/report/layout.h"
#include "server/report/patience.h"
#include "server/report/text.h"

namespace hangdog::report {
namespace {

namespace fs = std::filesystem;

constexpr const char* kExtensions[] = {".txt", ".html", ".json"};

fs::path FilePath(const fs::path& folder, int number, const char* extension) {
  return folder / absl::StrFormat("incident-%03d%s", number, extension);
}

bool Taken(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

}  // namespace

absl::Status IncidentFolder::CannotWrite(const fs::path& path, const std::error_code& error) const {
  return absl::FailedPreconditionError(absl::StrCat("cannot write ", Harmless(path.string()), ": ",
                                                    error.message(),
                                                    "; choose another folder with ", flag_));
}

absl::Status IncidentFolder::Replace(const fs::path& path, const std::string& content) const {
  const std::error_code error = WriteAtomically(path, content);
  if (kOpenFilesAreLocked && error == std::errc::device_or_resource_busy) {
    return absl::UnavailableError(absl::StrCat("cannot update ", Harmless(path.string()),
                                               "; close the program that has it open"));
  }
  return error ? CannotWrite(path, error) : absl::OkStatus();
}

absl::StatusOr<bool> IncidentFolder::Claim(const fs::path& folder) const {
  std::error_code error;
  const bool made = fs::create_directory(folder, error);
  if (error && error != std::errc::file_exists) return CannotWrite(folder.parent_path(), error);
  return made;
}

absl::Status IncidentFolder::MakeFolder() {
  const fs::path base = folder_.empty() ? "hangdog-reports" : folder_;
  std::error_code error;
  fs::create_directories(base, error);
  if (error) return CannotWrite(base, error);
  const std::string minute = absl::FormatTime("%m%d-%H%M", absl::Now(), absl::LocalTimeZone());
  for (int attempt = 1; folder_.empty(); ++attempt) {
    const fs::path folder = base / (attempt == 1 ? minute : absl::StrCat(minute, "-", attempt));
    const absl::StatusOr<bool> claimed = Claim(folder);
    if (!claimed.ok()) return claimed.status();
    if (*claimed) folder_ = folder;
  }
  return absl::OkStatus();
}

absl::StatusOr<fs::path> IncidentFolder::Save(int number, const v1::Incident& incident) {
  if (absl::Status status = MakeFolder(); !status.ok()) return status;
  const std::string text = FullText(incident);
  const auto write_text = [&](int file) { return Replace(FilePath(folder_, file, ".txt"), text); };
  if (file_numbers_.contains(number)) {
    if (absl::Status status = write_text(file_numbers_[number]); !status.ok()) return status;
  }
  // A number is ours once its text is there. The claim keeps other runs off it until then.
  for (int file = std::max(number, last_file_number_ + 1); !file_numbers_.contains(number);
       ++file) {
    const fs::path claim = HiddenName(FilePath(folder_, file, ""));
    const absl::StatusOr<bool> claimed = Claim(claim);
    if (!claimed.ok()) return claimed.status();
    if (!*claimed) continue;
    const bool free = std::ranges::none_of(kExtensions, [&](const char* extension) {
      return Taken(FilePath(folder_, file, extension));
    });
    absl::Status status = free ? write_text(file) : absl::OkStatus();
    std::error_code ignored;
    fs::remove(claim, ignored);
    if (!status.ok()) return status;
    if (free) file_numbers_[number] = last_file_number_ = file;
  }
  const int file = file_numbers_[number];
  // The JSON is last, so whoever waits for it finds all three. It is also the one that must not be
  // lost, so it is tried even if the page failed.
  const absl::Status page = Replace(FilePath(folder_, file, ".html"), ToHtml({&incident}));
  absl::Status status = Replace(FilePath(folder_, file, ".json"), ToJson(incident));
  status.Update(page);
  if (!status.ok()) return status;
  return FilePath(folder_, file, ".txt");
}

}  // namespace hangdog::report
