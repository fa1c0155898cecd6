#include "tests/scenarios/script.h"

#include <algorithm>
#include <map>
#include <stdexcept>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "tests/scenarios/runner.h"

namespace hangdog::sim {
namespace {

using Settings = std::map<std::string, std::string>;

// "0-2,5"
std::vector<int> ParseRanks(const std::string& text) {
  std::vector<int> ranks;
  for (const auto& part : std::vector<std::string>(absl::StrSplit(text, ','))) {
    const int last = std::stoi(part.substr(part.find('-') + 1));
    for (int rank = std::stoi(part); rank <= last; ++rank) ranks.push_back(rank);
  }
  return ranks;
}

Settings ParseSettings(const std::string& text) {
  Settings settings;
  for (const auto& word : absl::StrSplit(text, ' ', absl::SkipEmpty())) {
    settings.insert(absl::StrSplit(word, '='));
  }
  return settings;
}

std::string Get(const Settings& settings, const std::string& name, const std::string& fallback) {
  return settings.contains(name) ? settings.at(name) : fallback;
}

v1::Call ParseCall(const std::string& verb, const Settings& settings) {
  v1::Call call;
  v1::Operation operation{};
  if (!v1::Operation_Parse("OPERATION_" + absl::AsciiStrToUpper(verb), &operation)) {
    throw std::invalid_argument("there is no step " + verb);
  }
  call.set_operation(operation);
  call.set_inferred(settings.contains("inferred"));
  if (operation != v1::OPERATION_BARRIER && !call.inferred() && !settings.contains("uneven")) {
    call.set_dtype(Get(settings, "dtype", "float32"));
    call.set_elements(std::stoi(Get(settings, "size", "4")));
  }
  call.set_reduce_op(Get(settings, "op", ""));
  call.set_tag(std::stoi(Get(settings, "tag", "0")));
  if (settings.contains("peer")) call.set_peer(std::stoi(settings.at("peer")));
  v1::Origin origin{};
  v1::Origin_Parse("ORIGIN_" + absl::AsciiStrToUpper(Get(settings, "by", "")), &origin);
  call.set_origin(origin);
  return call;
}

Step ParseStep(const std::string& text, int process, int processes, bool nccl) {
  static const std::map<std::string, Action> kActions = {
      {"init", Action::kInit},          {"destroy", Action::kDestroy},
      {"new_group", Action::kNewGroup}, {"wait", Action::kWait},
      {"work", Action::kWork},          {"sleep", Action::kSleep},
      {"debug", Action::kDebug},        {"freeze", Action::kFreeze},
      {"expect", Action::kExpect},      {"exit", Action::kExit},
      {"raise", Action::kRaise},        {"signal", Action::kSignal},
      {"linger", Action::kLinger},      {"save", Action::kSave},
      {"kernel", Action::kKernel},      {"synchronize", Action::kSynchronize},
      {"shrink", Action::kMayRecover}};
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits(' ', 1));
  const auto& [verb, rest] = parts;
  const Settings settings = ParseSettings(rest);
  Step step{.async = settings.contains("async"),
            .caught = settings.contains("caught"),
            .native = settings.contains("native"),
            .text = rest,
            .on_gpu = nccl && !settings.contains("cpu"),
            .stream = static_cast<uint32_t>(std::stoul(Get(settings, "stream", "1"))),
            .batched = settings.contains("batched"),
            .captured = settings.contains("captured"),
            .connects = settings.contains("connects"),
            .unseen = settings.contains("unseen")};
  if (kActions.contains(verb)) {
    step.action = kActions.at(verb);
  } else {
    step.call = ParseCall(verb, settings);
    if (step.on_gpu) step.call.set_item_size(step.call.dtype() == "float16" ? 2 : 4);
  }
  if (settings.contains("group")) step.group = ParseRanks(settings.at("group"));
  if (settings.contains("timeout")) step.seconds = std::stod(settings.at("timeout"));
  if (step.action >= Action::kWork && step.action <= Action::kExpect)
    step.seconds = std::stod(rest);
  step.membership.set_rank(std::stoi(Get(settings, "rank", std::to_string(process))));
  step.membership.set_world_size(std::stoi(Get(settings, "world", std::to_string(processes))));
  step.membership.set_store(Get(settings, "store", "tcp://127.0.0.1:29500"));
  step.membership.set_store_had_data(settings.contains("stale"));
  step.membership.set_connects_on_device(nccl);
  return step;
}

// "0-1/2: barrier *3"
void AddSteps(const std::string& line, int number, bool nccl, Program& program) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(line, absl::MaxSplits(": ", 1));
  const std::pair<std::string, std::string> who = absl::StrSplit(parts.first, '/');
  const std::pair<std::string, std::string> what = absl::StrSplit(parts.second, " *");
  const size_t thread = who.second.empty() ? 1 : std::stoul(who.second);
  for (const int process : ParseRanks(who.first)) {
    auto& threads = program.at(process);
    threads.resize(std::max(threads.size(), thread));
    Step step = ParseStep(what.first, process, static_cast<int>(program.size()), nccl);
    step.line = number;
    threads[thread - 1].insert(threads[thread - 1].end(),
                               what.second.empty() ? 1 : std::stoul(what.second), step);
  }
}

Scenario Parse(const std::string& script) {
  const std::vector<std::string> lines = absl::StrSplit(script, '\n', absl::SkipEmpty());
  const Settings settings = ParseSettings(lines.at(0));
  Scenario scenario;
  scenario.program.assign(std::stoul(settings.at("processes")), {{}});
  scenario.cluster.watch.set_abort_after_seconds(std::stod(Get(settings, "abort_after", "inf")));
  scenario.cluster.watch.set_observe_only(settings.contains("observe_only"));
  scenario.cluster.partly_measured = settings.contains("partly_measured");
  scenario.network_cut_at = std::stod(Get(settings, "network_cut_at", "inf"));
  scenario.cluster.hosts = std::stoi(Get(settings, "hosts", "1"));
  scenario.silent_from = std::stod(Get(settings, "silent_from", "inf"));
  scenario.silent_until = std::stod(Get(settings, "silent_until", "inf"));
  scenario.restart_at = std::stod(Get(settings, "restart_at", "inf"));
  scenario.signal_at = std::stod(Get(settings, "signal_at", "inf"));
  scenario.second_signal_at = std::stod(Get(settings, "second_signal_at", "inf"));
  for (int i = 1; i < std::ssize(lines); ++i)
    AddSteps(lines[i], i + 1, settings.contains("nccl"), scenario.program);
  return scenario;
}

}  // namespace

std::string RunScript(const std::string& script) { return RunScenario(Parse(script)); }

}  // namespace hangdog::sim
