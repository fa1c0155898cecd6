// The folder in which a run's processes leave their events for the agent.
#ifndef HANGDOG_CLIENT_SUPERVISOR_RUN_FOLDER_H_
#define HANGDOG_CLIENT_SUPERVISOR_RUN_FOLDER_H_

#include <filesystem>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "client/platform/files.h"

namespace hangdog::supervisor {

inline constexpr const char* kRunFolderVariable = "HANGDOG_RUN_DIR";
inline constexpr const char* kRunFolderPrefix = "hangdog-";

// On Linux always on a tmpfs: /dev/shm if that has plenty of room or there is no other.
absl::StatusOr<std::unique_ptr<platform::OwnedFolder>> MakeRunFolder();

// For a run whose agent has gone. Each new process still makes its files, which nobody else removes
// and which would fill the disk or the memory under a long job.
void DiscardRings(const std::filesystem::path& folder);

// Wherever a run may have made its folder.
std::vector<std::filesystem::path> RunFolderPlaces();

// Removes the folders of this user's runs that were killed outright.
void SweepRunFolders();

// Whether a live `hangdog run` above this process is watching it already.
bool IsBelowAnotherRun();

}  // namespace hangdog::supervisor

#endif  // HANGDOG_CLIENT_SUPERVISOR_RUN_FOLDER_H_
