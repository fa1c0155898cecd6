#include "client/platform/files.h"

#include <random>

#include "absl/strings/numbers.h"
#include "absl/time/clock.h"
#include "client/platform/internal.h"
#include "client/platform/system.h"
#include "common/os/private_files.h"

namespace hangdog::platform {
namespace {

std::string RandomLetters() {
  // Names that differ only in case are the same on Windows.
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz0123456789";
  // With the clock, since some processors' generators give the same number for ever.
  std::mt19937_64 random(std::random_device{}() ^ absl::ToUnixNanos(MonotonicNow()));
  std::string letters(6, ' ');
  for (char& letter : letters) letter = kLetters[random() % kLetters.size()];
  return letters;
}

}  // namespace

OwnedFolder::OwnedFolder(fs::path path) : path_(std::move(path)), lock_(LockFolder(path_)) {}

OwnedFolder::~OwnedFolder() {
  lock_.Close();
  Remove(path_);
}

absl::StatusOr<std::unique_ptr<OwnedFolder>> OwnedFolder::Create(const fs::path& parent,
                                                                 const std::string& prefix) {
  const std::string failure = "cannot write in " + parent.string();
  std::error_code error;
  fs::path path;
  do {
    path = fs::absolute(parent, error) / (prefix + RandomLetters());
    if (!error) error = os::CreatePrivateFolder(path);
  } while (error == std::errc::file_exists);
  if (error) return OsError(error.value(), failure);
  std::unique_ptr<OwnedFolder> folder(new OwnedFolder(path));
  if (!folder->lock_.is_open()) return absl::UnavailableError(failure);
  return folder;
}

std::optional<Pid> OwnedFolder::OwnerOf(const fs::path& folder) {
  Pid pid = 0;
  if (CheckOwner(folder) != FolderOwner::kAlive ||
      !absl::SimpleAtoi(ReadFile(folder / kOwnerFile).value_or(""), &pid)) {
    return std::nullopt;
  }
  return pid;
}

void OwnedFolder::Sweep(const fs::path& parent, const std::string& prefix) {
  // Another's file may have a name that cannot be converted.
  const fs::path::string_type start = fs::path(prefix).native();
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; entry != end; entry.increment(error)) {
    if (entry->path().filename().native().starts_with(start) &&
        CheckOwner(entry->path()) == FolderOwner::kDead) {
      TryRemoving(entry->path());
    }
  }
}

void OwnedFolder::Remove(const fs::path& folder) {
  // Processes that are dying take a moment to let go of their files.
  const absl::Time deadline = MonotonicNow() + absl::Seconds(2);
  while (!TryRemoving(folder) && kWindows && MonotonicNow() < deadline) {
    absl::SleepFor(absl::Milliseconds(50));
  }
}

absl::Status CreatePrivateFile(const fs::path& path, std::string_view content) {
  const std::string failure = "cannot write " + path.string();
  const std::error_code error = os::CreatePrivateFile(path, content);
  if (error == std::errc::file_exists) return absl::AlreadyExistsError(failure);
  return error ? OsError(error.value(), failure) : absl::OkStatus();
}

}  // namespace hangdog::platform
