#include "client/supervisor/run_folder.h"

#include <filesystem>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "client/platform/files.h"
#include "client/platform/process.h"
#include "client/platform/subprocess.h"
#include "client/platform/system.h"
#include "client/rank/probe/layout.h"

namespace hangdog::supervisor {
namespace {

namespace fs = std::filesystem;
using platform::OwnedFolder;

// DataLoader workers need shared memory too, and a container may have only 64 MB of it.
constexpr uintmax_t kMinFreeMemory = uintmax_t{1} << 30;

std::vector<fs::path> Places(uintmax_t memory_needed) {
  std::vector<fs::path> places = platform::TemporaryFolders();
  if (const std::optional<fs::path> memory = platform::MemoryFolder()) {
    std::error_code error;
    const bool has_room = fs::space(*memory, error).available >= memory_needed && !error;
    places.insert(has_room ? places.begin() : places.end(), *memory);
  }
  return places;
}

// The C++ client library loads the probe from here, and says so itself if it cannot.
void LinkProbe(const fs::path& folder) {
  constexpr const char* kProbe = "libhangdog_probe.so";
  const fs::path package = platform::ExecutablePath().parent_path().parent_path();
  std::error_code ignored;
  fs::create_symlink(package / "lib" / kProbe, folder / kProbe, ignored);
}

}  // namespace

absl::StatusOr<std::unique_ptr<OwnedFolder>> MakeRunFolder() {
  absl::Status failure;
  for (const fs::path& place : Places(kMinFreeMemory)) {
    if (!platform::IsSafeToMapIn(place)) continue;
    absl::StatusOr<std::unique_ptr<OwnedFolder>> folder =
        OwnedFolder::Create(place, kRunFolderPrefix);
    // Without this file, the ranks would take it that the user has been told.
    if (folder.ok() && !std::ofstream((*folder)->path() / probe::kNoticePendingFile)) {
      folder = absl::UnavailableError("cannot write in " + place.string());
    }
    if (folder.ok()) {
      if (!platform::kWindows) LinkProbe((*folder)->path());
      return folder;
    }
    failure.Update(folder.status());
  }
  failure.Update(absl::UnavailableError("/dev/shm is no tmpfs"));
  return absl::UnavailableError(
      absl::StrCat(failure.message(), "; set ",
                   platform::kWindows ? "TEMP to a folder" : "TMPDIR to a folder on a tmpfs",
                   " that can be written"));
}

void DiscardRings(const fs::path& folder) {
  std::error_code error;
  // The user has been told already.
  fs::remove(folder / probe::kNoticePendingFile, error);
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const fs::path suffix = entry->path().extension();
    if (suffix == probe::kFileSuffix || suffix == ".trace") fs::remove(entry->path(), error);
  }
}

std::vector<fs::path> RunFolderPlaces() { return Places(0); }

void SweepRunFolders() {
  for (const fs::path& place : RunFolderPlaces()) OwnedFolder::Sweep(place, kRunFolderPrefix);
}

bool IsBelowAnotherRun() {
  const std::optional<std::string> folder = platform::GetVariable(kRunFolderVariable);
  const std::optional<platform::Pid> owner = folder ? OwnedFolder::OwnerOf(*folder) : std::nullopt;
  // A scheduler can pass the variable on to a process that it starts itself.
  return owner && platform::IsWithin(platform::CurrentPid(), *owner);
}

}  // namespace hangdog::supervisor
