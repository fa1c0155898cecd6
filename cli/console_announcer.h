// Shows the agent's news on stderr, and saves incidents in the report folder.
#ifndef HANGDOG_CLI_CONSOLE_ANNOUNCER_H_
#define HANGDOG_CLI_CONSOLE_ANNOUNCER_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "cli/call_queue.h"
#include "cli/incident_saver.h"
#include "cli/notice.h"
#include "client/agent/agent.h"
#include "server/incident_files/incident_folder.h"

namespace hangdog::cli {

// No call waits long for the report folder or for stderr. Both may be on the mount that hung the
// job.
class ConsoleAnnouncer final : public agent::Announcer {
 public:
  // Called after each announcement, with an empty path if the incident could not be saved.
  using Listener = std::function<void(const v1::IncidentUpdate&, const std::filesystem::path&)>;

  // Fatal incidents are also left in `run_dir`, as verdict-N.json, for hangdog.spawn to raise.
  ConsoleAnnouncer(std::filesystem::path report_dir, std::filesystem::path run_dir,
                   Listener listener)
      : saver_(render::IncidentFolder(std::move(report_dir))),
        run_dir_(std::move(run_dir)),
        listener_(std::move(listener)) {}

  void Announce(const v1::IncidentUpdate& update) override;
  void Tell(const std::string& text) override;
  void Notice(std::string_view text) override;
  void CommandExited() override { command_exited_ = true; }
  void Conclude(bool saw_rank, bool command_failed) override;

 private:
  // The last fatal verdict, if the job may have printed more since. Only calls on `stderr_` use it.
  struct LastVerdict {
    std::string text;
    std::optional<uint64_t> stderr_size;
  };

  void LeaveCopy(const v1::IncidentUpdate& update, const std::string& verdict) const;

  IncidentSaver saver_;
  CallQueue stderr_;
  std::filesystem::path run_dir_;
  Listener listener_;
  // By number, as Headline gives them.
  std::map<int, v1::Incident> shown_;
  std::set<std::string, std::less<>> notices_;
  bool command_exited_ = false;
  std::shared_ptr<LastVerdict> last_ = std::make_shared<LastVerdict>();
};

}  // namespace hangdog::cli

#endif  // HANGDOG_CLI_CONSOLE_ANNOUNCER_H_
