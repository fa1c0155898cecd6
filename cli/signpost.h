// How `hangdog status` finds this user's runs with no flags. Each agent leaves a signpost to its
// coordinator, in a folder inside the run's that only the user can enter.
#ifndef HANGDOG_CLI_SIGNPOST_H_
#define HANGDOG_CLI_SIGNPOST_H_

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/platform/files.h"
#include "client/rpc/connection.h"
#include "server/rpc/server.h"

namespace hangdog::cli {

struct Directions {
  // That of `hangdog run`, or of the caller of hangdog.spawn.
  platform::Pid run_pid = 0;
  std::string job;
  rpc::Endpoint endpoint;
};

// It stands for as long as this object lasts.
class Signpost {
 public:
  // For a run that has joined a coordinator.
  static absl::StatusOr<Signpost> To(const std::filesystem::path& run_dir,
                                     const Directions& directions);
  // For a coordinator in this process, which this opens a way to: a Unix socket, so that no port is
  // taken from the job, or else loopback and a token. `hub` must outlive the signpost.
  static absl::StatusOr<Signpost> ToHub(const std::filesystem::path& run_dir, Directions directions,
                                        jobs::Hub& hub);

  void TakeDown() { folder_.reset(); }

 private:
  static absl::StatusOr<Signpost> Dig(const std::filesystem::path& run_dir);
  absl::Status Listen(jobs::Hub& hub, rpc::Endpoint& endpoint);
  absl::Status Write(const Directions& directions) const;

  std::unique_ptr<platform::OwnedFolder> folder_;
  std::unique_ptr<rpc::Server> server_;
};

// Those of this user's live runs on this machine, by pid.
std::vector<Directions> ReadSignposts();

}  // namespace hangdog::cli

#endif  // HANGDOG_CLI_SIGNPOST_H_
