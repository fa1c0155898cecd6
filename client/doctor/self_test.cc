#include "client/doctor/self_test.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "client/doctor/inspect_torch.h"
#include "client/platform/files.h"
#include "client/platform/network.h"
#include "google/protobuf/util/json_util.h"
#include "proto/util/vocabulary.h"

namespace hangdog::doctor {
namespace {

namespace fs = std::filesystem;

constexpr char kScript[] =
#include "self_test.inc"
    ;

// Two imports of torch from a slow disk, and the script's own timeout.
constexpr absl::Duration kTimeout = absl::Minutes(5);

absl::StatusOr<std::unique_ptr<platform::OwnedFolder>> MakeFolder() {
  absl::Status failure = absl::NotFoundError("there is no folder for temporary files");
  for (const fs::path& place : platform::TemporaryFolders()) {
    // With this prefix, the next run removes what Ctrl-C has left behind.
    auto folder = platform::OwnedFolder::Create(place, "hangdog-");
    if (folder.ok()) return folder;
    failure = folder.status();
  }
  return failure;
}

// The user's settings for real jobs, such as --observe-only or a coordinator, must not apply.
platform::EnvironmentChanges JobEnvironment() {
  platform::EnvironmentChanges changes = {{"RANK", ""}, {"TORCH_DISTRIBUTED_DEBUG", "OFF"}};
  for (const std::string& entry : platform::EnvironmentWith({})) {
    const std::string name = entry.substr(0, entry.find('='));
    if (name.starts_with("HANGDOG_") && name != "HANGDOG_PY_SPY") changes[name] = "";
  }
  const std::vector<platform::Adapter> adapters = platform::ListAdapters();
  const auto loopback = std::ranges::find_if(adapters, &platform::Adapter::loopback);
  if (loopback != adapters.end()) changes["GLOO_SOCKET_IFNAME"] = loopback->name;
  return changes;
}

std::optional<v1::Incident> ReadLastIncident(const fs::path& reports) {
  fs::path last;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(reports, error)) {
    if (entry.path().extension() == ".json") last = std::max(last, entry.path());
  }
  v1::Incident incident;
  const std::optional<std::string> json = platform::ReadFile(last);
  if (!json || !google::protobuf::util::JsonStringToMessage(*json, &incident).ok()) return {};
  return incident;
}

absl::StatusOr<SelfTestFacts> RunJob(const std::string& python) {
  const absl::StatusOr<std::unique_ptr<platform::OwnedFolder>> owned = MakeFolder();
  if (!owned.ok()) return owned.status();
  const fs::path& folder = (*owned)->path();
  const fs::path script = folder / "self_test.py";
  if (!(std::ofstream(script) << kScript << std::flush)) {
    return absl::UnavailableError("cannot write " + script.string());
  }
  absl::StatusOr<platform::ProgramResult> result = platform::RunProgram(
      {platform::ExecutablePath().string(), "run", "--report-dir=" + (folder / "reports").string(),
       "--", python, script.string()},
      {.environment = JobEnvironment(), .timeout = kTimeout, .dies_with_caller = false});
  if (!result.ok()) return result.status();
  const auto reached = [&](const char* step) {
    std::error_code error;
    return fs::exists(folder / step, error);
  };
  return SelfTestFacts{.result = *std::move(result),
                       .unwatched = reached("unwatched"),
                       .hanging = reached("hanging"),
                       .gave_up = reached("gave-up"),
                       .incident = ReadLastIncident(folder / "reports")};
}

}  // namespace

std::vector<Check> RunSelfTest(const std::optional<std::string>& python) {
  TorchFacts torch = InspectTorch(python);
  // Whichever Python it is, the test cannot do without it. Its store does without libuv.
  torch.python_chosen = true;
  torch.wants_libuv = false;
  std::vector<Check> checks = {CheckTorch({.ranks = 2, .gpus_per_rank = 0}, torch, {})};
  if (checks.back().failed()) return checks;

  const absl::StatusOr<SelfTestFacts> facts = RunJob(torch.python);
  if (facts.ok()) {
    std::ranges::move(JudgeSelfTest(*facts), std::back_inserter(checks));
    return checks;
  }
  checks.push_back(
      Check::Problem(topic::kTestJob, kind::kLaunchFailed, /*fatal=*/true,
                     "the test job could not be started", {Sentence(facts.status().message())},
                     {"Check that the folder for temporary files can be written, and has room."}));
  return checks;
}

}  // namespace hangdog::doctor
