#include "client/relay/relay.h"

#include <cstdlib>

#include "cli/commands.h"
#include "cli/flags.h"
#include "client/platform/channels.h"
#include "client/platform/system.h"
#include "client/supervisor/run_folder.h"
#include "common/base/print.h"

namespace hangdog::cli {
namespace {

// Prints the name of its channel, and serves until its stdin is closed.
[[noreturn]] void Relay() {
  platform::BecomeBackgroundService();
  supervisor::SweepRunFolders();
  absl::StatusOr<std::unique_ptr<platform::OwnedFolder>> folder;
  absl::StatusOr<std::string> name = absl::NotFoundError("there is no folder for temporary files");
  // The path of one may be too long for a socket.
  for (const std::filesystem::path& place : platform::TemporaryFolders()) {
    folder = platform::OwnedFolder::Create(place, supervisor::kRunFolderPrefix);
    name = folder.ok() ? relay::StartRelay((*folder)->path(), PrintMessage) : folder.status();
    if (name.ok()) break;
  }
  Require(name.status());
  platform::ParentChannel parent;
  parent.WriteLine(*name);
  while (!parent.closed()) parent.ReadLine(absl::Hours(1));
  folder->reset();
  std::_Exit(0);
}

}  // namespace

void AddRelay(CLI::App& app) { app.add_subcommand("relay")->group("")->callback(Relay); }

}  // namespace hangdog::cli
