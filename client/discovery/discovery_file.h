// How `hangdog status` finds this user's runs with no flags. Each agent writes where its
// coordinator is, in a folder inside the run's that only the user can enter.
#ifndef HANGDOG_CLIENT_DISCOVERY_DISCOVERY_FILE_H_
#define HANGDOG_CLIENT_DISCOVERY_DISCOVERY_FILE_H_

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/platform/files.h"
#include "client/rpc/connection.h"

namespace hangdog::discovery {

struct JobLocation {
  // That of `hangdog run`, or of the caller of hangdog.spawn; 0 if it is not known.
  platform::Pid run_pid = 0;
  std::string job;
  rpc::Endpoint endpoint;
};

// Opens this process's coordinator on `address`, and returns the port. The token may be empty.
using Listen =
    std::function<absl::StatusOr<int>(const std::string& address, const std::string& token)>;

// The file lasts as long as the result. If `location` has no address, this calls `listen`: with a
// Unix socket, so that no port is taken from the job, or else with loopback and a token.
absl::StatusOr<std::unique_ptr<platform::OwnedFolder>> WriteDiscoveryFile(
    const std::filesystem::path& run_dir, const JobLocation& location, const Listen& listen);

// Those of this user's live runs on this machine, by pid.
std::map<platform::Pid, JobLocation> ReadDiscoveryFiles();

}  // namespace hangdog::discovery

#endif  // HANGDOG_CLIENT_DISCOVERY_DISCOVERY_FILE_H_
