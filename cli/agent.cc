#include "client/agent/agent.h"

#include <cstdlib>
#include <functional>
#include <memory>

#include "absl/strings/str_cat.h"
#include "cli/commands.h"
#include "cli/console_announcer.h"
#include "cli/flags.h"
#include "cli/incident_hooks.h"
#include "cli/page.h"
#include "cli/remote_source.h"
#include "cli/signpost.h"
#include "cli/watch_flags.h"
#include "client/platform/channels.h"
#include "client/platform/files.h"
#include "client/platform/system.h"
#include "client/relay/relay.h"
#include "client/supervisor/run_folder.h"
#include "server/jobs/hub.h"
#include "server/jobs/hub_source.h"
#include "server/rpc/server.h"
#include "server/storage/schema.h"

namespace hangdog::cli {
namespace {

struct Arguments {
  std::string run_dir;
  platform::Pid root_pid = 0;
  std::string ras_address;
  WatchFlags flags;
};

// The coordinator of a run that names none. It keeps nothing but in memory.
struct Embedded {
  Embedded() {
    auto database = storage::OpenState({});
    Require(database.status());
    hub = std::make_unique<jobs::Hub>(*std::move(database),
                                      jobs::HubOptions{.monotonic_clock = platform::MonotonicNow});
    auto started = rpc::Server::Start(*hub, {});
    Require(started.status());
    server = *std::move(started);
  }

  std::unique_ptr<jobs::Hub> hub;
  std::unique_ptr<rpc::Server> server;
};

// The page of `run --http`. A job must not fail for the lack of one, so an error is only told.
class Page {
 public:
  Page(const WatchFlags& flags, const std::optional<Embedded>& embedded) {
    if (flags.http.empty()) return;
    if (embedded) {
      source_ = std::make_unique<status::HubSource>(*embedded->hub);
    } else {
      source_ = std::make_unique<RemoteSource>(flags.coordinator, flags.job);
    }
    // The TLS files of `run` are a client's.
    auto shown =
        ShowPage(*source_, flags.http, {.token = flags.coordinator.files.token}, LinkKey::kNew);
    if (shown.ok()) {
      server_ = *std::move(shown);
    } else {
      ShowNotice(absl::StrCat(shown.status().message(), ". The job is watched without it."));
    }
  }

  void AwaitLastLook() {
    if (server_) server_->AwaitLastLook();
  }

 private:
  std::unique_ptr<status::Source> source_;
  std::unique_ptr<web::PageServer> server_;
};

v1::WatchOptions OptionsOf(const WatchFlags& flags) {
  v1::WatchOptions options;
  options.set_stall_after_seconds(absl::ToDoubleSeconds(flags.stall_after));
  options.set_busy_after_seconds(absl::ToDoubleSeconds(flags.busy_after));
  options.set_abort_after_seconds(absl::ToDoubleSeconds(flags.abort_after));
  options.set_observe_only(flags.observe_only);
  options.set_gpus_per_rank(flags.gpus_per_rank);
  return options;
}

[[noreturn]] void Serve(const Arguments& arguments) {
  platform::BecomeBackgroundService();
  const WatchFlags& flags = arguments.flags;
  Require(CheckWatchFlags(flags));
  // For hangdog.spawn, which has no supervisor to do it.
  supervisor::SweepRunFolders();
  // If this fails, ranks start relays of their own.
  relay::StartRelay(arguments.run_dir, ShowNotice).IgnoreError();

  std::optional<Embedded> embedded;
  if (flags.coordinator.address.empty()) embedded.emplace();
  const auto dial = [&]() -> absl::StatusOr<rpc::Connection> {
    if (embedded) return rpc::Connection(embedded->server->Connect());
    return rpc::Connection::Open(flags.coordinator);
  };
  const std::string job = flags.job.empty() ? jobs::kDefaultJob : flags.job;
  const Directions directions{arguments.root_pid, job, flags.coordinator};
  absl::StatusOr<Signpost> signpost =
      embedded ? Signpost::ToHub(arguments.run_dir, directions, *embedded->hub)
               : Signpost::To(arguments.run_dir, directions);
  if (!signpost.ok()) {
    ShowNotice(
        absl::StrCat("hangdog status will not find this job: ", signpost.status().message()));
  }
  Page page(flags, embedded);
  IncidentHooks hooks(flags.hooks);
  ConsoleAnnouncer announcer(flags.report_dir, arguments.run_dir,
                             std::bind_front(&IncidentHooks::Notify, &hooks, job));
  const bool orphaned = agent::RunAgent({.run_dir = arguments.run_dir,
                                         .root_pid = arguments.root_pid,
                                         .native_stacks = flags.native_stacks,
                                         .ras_address = arguments.ras_address,
                                         .job = flags.job,
                                         .watch = OptionsOf(flags),
                                         // A page, too, must hear that the job has ended.
                                         .says_farewell = !embedded || !flags.http.empty(),
                                         .has_other_hosts = !embedded},
                                        agent::CoordinatorLink::Over(dial), announcer);
  if (orphaned) {
    // Windows would not remove a file that the signpost has open.
    if (signpost.ok()) signpost->TakeDown();
    // With its folder gone, no new process of the job writes a probe file that nobody reads.
    platform::OwnedFolder::Remove(arguments.run_dir);
  }
  page.AwaitLastLook();
  hooks.Finish();
  platform::ParentChannel().WriteLine("gone");
  platform::CloseOutputs();
  // Threads may still be reading stacks or asking a driver, and the user waits for this exit.
  std::_Exit(0);
}

}  // namespace

void AddAgent(CLI::App& app) {
  CLI::App* agent = app.add_subcommand("agent")->group("");
  const auto arguments = std::make_shared<Arguments>();
  agent->add_option("--run-dir", arguments->run_dir)->required();
  agent->add_option("--root-pid", arguments->root_pid)->required();
  agent->add_option("--ras-address", arguments->ras_address);
  AddWatchFlags(*agent, arguments->flags);
  agent->callback([arguments] { Serve(*arguments); });
}

}  // namespace hangdog::cli
