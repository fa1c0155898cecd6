// --webhook, --on-incident and --http, which `run` and `serve` share.
#ifndef HANGDOG_CLI_MONITORING_H_
#define HANGDOG_CLI_MONITORING_H_

#include <memory>
#include <optional>
#include <string>

#include "CLI/App.hpp"
#include "client/rpc/secrets.h"
#include "server/notify/hooks.h"
#include "server/web/page_server.h"

namespace hangdog::cli {

// Each is empty if it was not given.
struct MonitoringFlags {
  std::string webhook;
  std::string on_incident;
  std::optional<HostPort> http;
};

void AddMonitoringFlags(CLI::App& command, MonitoringFlags& flags);

notify::HookOptions HookOptionsOf(const MonitoringFlags& flags);

// Starts the page and prints its link, or returns null if there is no --http. The link holds
// `link_key`, or the token's page key if that is empty. `source` must outlive the page.
absl::StatusOr<std::unique_ptr<web::PageServer>> StartPage(const MonitoringFlags& flags,
                                                           ViewSource& source,
                                                           const rpc::SecretFiles& files,
                                                           const std::string& link_key);

}  // namespace hangdog::cli

#endif  // HANGDOG_CLI_MONITORING_H_
