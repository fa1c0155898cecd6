#include "cli/monitoring.h"

#include "cli/flags.h"
#include "client/hooks/command.h"
#include "client/platform/network.h"
#include "client/platform/system.h"
#include "common/base/print.h"
#include "server/notify/webhook.h"

namespace hangdog::cli {

void AddMonitoringFlags(CLI::App& command, MonitoringFlags& flags) {
  AddValue(command, "--webhook", "URL", "Post each incident there, as JSON", "a URL",
           [&flags](const std::string& value) {
             flags.webhook = value;
             if (http::ParseUrl(value)) return true;
             // The usual error would show the value.
             throw CLI::ConversionError(
                 "--webhook, or HANGDOG_WEBHOOK, cannot be used: it is not a URL such as "
                 "https://HOST/PATH, in ASCII and without spaces");
           });
  AddValue(command, "--on-incident", "COMMAND", "Run this with the path of each incident's file",
           "a command", [&flags](const std::string& value) {
             flags.on_incident = value;
             return value.find_first_not_of(' ') != std::string::npos && !value.starts_with("--");
           });
  AddValue(command, "--http", "HOST:PORT", "Show a live web page and /metrics there",
           "HOST:PORT, such as 127.0.0.1:8080", [&flags](const std::string& value) {
             flags.http = ParseHostPort(value);
             return flags.http && flags.http->port;
           });
}

notify::HookOptions HookOptionsOf(const MonitoringFlags& flags) {
  notify::HookOptions options{.host = platform::HostName(), .kill_command = hooks::KillCommands};
  if (const std::optional<http::Url> url = http::ParseUrl(flags.webhook)) {
    options.webhook = std::bind_front(notify::PostWebhook, *url, platform::GetVariable);
  }
  if (!flags.on_incident.empty()) {
    options.command = std::bind_front(hooks::RunCommand, flags.on_incident);
  }
  return options;
}

absl::StatusOr<std::unique_ptr<web::PageServer>> StartPage(const MonitoringFlags& flags,
                                                           ViewSource& source,
                                                           const rpc::SecretFiles& files,
                                                           const std::string& link_key) {
  if (!flags.http) return nullptr;
  const absl::StatusOr<rpc::Secrets> secrets = rpc::ReadSecretsOrDefaultToken(files);
  if (!secrets.ok()) return secrets.status();
  auto page = web::PageServer::Start(source, {.server = {.listen = *flags.http,
                                                         .loopback_only = files.token.empty(),
                                                         .certificate = secrets->tls_cert,
                                                         .key = secrets->tls_key,
                                                         .client_ca = secrets->tls_ca},
                                              .token = secrets->token,
                                              .link_key = link_key});
  if (page.ok()) PrintMessage("the page is at " + (*page)->url());
  return page;
}

}  // namespace hangdog::cli
