#include "client/doctor/inspect_torch.h"

#include <cstdlib>
#include <iostream>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/platform/files.h"
#include "client/platform/memory.h"
#include "client/platform/subprocess.h"

namespace hangdog::doctor {
namespace {

// Keeps files in the current folder from standing in for modules.
constexpr char kPrelude[] = "import sys; sys.path[:] = [entry for entry in sys.path if entry]\n";
constexpr char kInspectScript[] =
#include "inspect_torch.inc"
    ;

// A first import from a network drive can take over a minute.
constexpr absl::Duration kImportTimeout = absl::Minutes(2);

std::optional<uint64_t> Number(const std::string& text) {
  uint64_t number = 0;
  return absl::SimpleAtoi(text, &number) ? std::optional(number) : std::nullopt;
}

void ReadFact(const std::string& name, const std::string& value, TorchFacts& facts) {
  if (name == "python") facts.python_version = value;
  if (name == "torch") facts.version = value;
  if (name == "missing") facts.state = TorchState::kMissing;
  if (name == "error") facts.error = value;
  if (name == "cuda") facts.cuda_version = value;
  if (name == "hip") facts.hip_version = value;
  if (name == "backend") facts.backends.push_back(value);
  if (name == "import_bytes") facts.import_bytes = Number(value);
  if (name == "fork_bytes") facts.fork_bytes = Number(value);
  if (name == "spawns") facts.spawns = true;
  if (name == "platform") facts.windows = value == "win32";
  if (name == "lacks_libuv") facts.lacks_libuv = true;
  if (name == "wants_libuv") facts.wants_libuv = true;
  if (name == "gloo_broken") facts.gloo_broken = true;
}

std::string ExitText(const platform::ProgramResult& result) {
  if (result.exit.signal != 0) return "it died of " + platform::SignalName(result.exit.signal);
  const std::vector<std::string> lines =
      absl::StrSplit(result.err, absl::ByAnyChar("\r\n"), absl::SkipWhitespace());
  if (!lines.empty()) return lines.back();
  return absl::StrCat("it ended with status ", result.exit.code, " and gave no answer");
}

uint64_t OomKills() {
  const platform::MemoryStats stats = platform::ReadMemoryStats();
  return stats.cgroup_oom_kills.value_or(stats.host_oom_kills.value_or(0));
}

std::string DefaultPython() {
  for (const char* name : {"python", "python3"}) {
    if (const auto path = platform::FindProgram(name)) return path->string();
  }
  return "python";
}

}  // namespace

TorchFacts InspectTorch(const std::optional<std::string>& python) {
  TorchFacts facts = {.python = python ? *python : DefaultPython(),
                      .python_chosen = python.has_value()};
  const uint64_t kills_before = OomKills();
  const absl::StatusOr<platform::ProgramResult> result =
      platform::RunProgram({facts.python, "-c", absl::StrCat(kPrelude, kInspectScript),
                            platform::ExecutablePath().string(), kPrivateBytesCommand},
                           {.timeout = kImportTimeout});
  if (!result.ok()) {
    facts.error = std::string(result.status().message());
    return facts;
  }
  for (absl::string_view line : absl::StrSplit(result->out, '\n')) {
    if (!absl::ConsumePrefix(&line, "hangdog.")) continue;
    const std::pair<std::string, std::string> fact = absl::StrSplit(line, absl::MaxSplits('=', 1));
    ReadFact(fact.first, fact.second, facts);
  }
  if (facts.state == TorchState::kMissing) return facts;
  if (!facts.version.empty()) {
    facts.state = TorchState::kReady;
  } else if (result->timed_out) {
    facts.state = TorchState::kTimedOut;
  } else if (!result->ok() && OomKills() > kills_before) {
    facts.state = TorchState::kOutOfMemory;
  } else {
    facts.state = facts.python_version.empty() ? TorchState::kBrokenPython : TorchState::kBroken;
    if (facts.error.empty()) facts.error = ExitText(*result);
  }
  return facts;
}

int PrintPrivateBytes(platform::Pid pid) {
  const std::optional<uint64_t> bytes = platform::ReadPrivateBytes(pid);
  if (!bytes) return EXIT_FAILURE;
  std::cout << *bytes << '\n';
  return EXIT_SUCCESS;
}

}  // namespace hangdog::doctor
