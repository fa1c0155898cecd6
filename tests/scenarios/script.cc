#include "tests/scenarios/script.h"

#include <algorithm>
#include <limits>
#include <map>
#include <stdexcept>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "server/coordinator/coordinator.h"
#include "tests/scenarios/simulator.h"

namespace hangdog::sim {
namespace {

// Exact in binary, so that no time is off by a rounding.
constexpr double kTick = 0.25;
constexpr double kLongestScenario = 120;

using Settings = std::map<std::string, std::string>;

struct Scenario {
  Program program;
  diagnosis::Options options;
  double network_cut_at = std::numeric_limits<double>::infinity();
  bool partly_measured = false;
};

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
  if (operation != v1::OPERATION_BARRIER && !call.inferred()) {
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

Step ParseStep(const std::string& text, int process, int processes) {
  static const std::map<std::string, Action> kActions = {
      {"init", Action::kInit},    {"destroy", Action::kDestroy}, {"new_group", Action::kNewGroup},
      {"wait", Action::kWait},    {"work", Action::kWork},       {"sleep", Action::kSleep},
      {"debug", Action::kDebug},  {"freeze", Action::kFreeze},   {"expect", Action::kExpect},
      {"exit", Action::kExit},    {"raise", Action::kRaise},     {"signal", Action::kSignal},
      {"linger", Action::kLinger}};
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits(' ', 1));
  const auto& [verb, rest] = parts;
  const Settings settings = ParseSettings(rest);
  Step step{.async = settings.contains("async"), .text = rest};
  if (kActions.contains(verb)) {
    step.action = kActions.at(verb);
  } else {
    step.call = ParseCall(verb, settings);
  }
  if (settings.contains("group")) step.group = ParseRanks(settings.at("group"));
  if (settings.contains("timeout")) step.seconds = std::stod(settings.at("timeout"));
  if (step.action >= Action::kWork && step.action <= Action::kExpect)
    step.seconds = std::stod(rest);
  step.membership.set_rank(std::stoi(Get(settings, "rank", std::to_string(process))));
  step.membership.set_world_size(std::stoi(Get(settings, "world", std::to_string(processes))));
  step.membership.set_store(Get(settings, "store", "tcp://127.0.0.1:29500"));
  step.membership.set_store_had_data(settings.contains("stale"));
  return step;
}

// "0-1/2: barrier *3"
void AddSteps(const std::string& line, int number, Program& program) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(line, absl::MaxSplits(": ", 1));
  const std::pair<std::string, std::string> who = absl::StrSplit(parts.first, '/');
  const std::pair<std::string, std::string> what = absl::StrSplit(parts.second, " *");
  const size_t thread = who.second.empty() ? 1 : std::stoul(who.second);
  for (const int process : ParseRanks(who.first)) {
    auto& threads = program.at(process);
    threads.resize(std::max(threads.size(), thread));
    Step step = ParseStep(what.first, process, static_cast<int>(program.size()));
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
  scenario.options.abort_after = std::stod(Get(settings, "abort_after", "inf"));
  scenario.options.observe_only = settings.contains("observe_only");
  scenario.partly_measured = settings.contains("partly_measured");
  scenario.network_cut_at = std::stod(Get(settings, "network_cut_at", "inf"));
  for (int i = 1; i < std::ssize(lines); ++i) AddSteps(lines[i], i + 1, scenario.program);
  return scenario;
}

std::string Describe(const v1::IncidentUpdate& update, const v1::Incident& before) {
  const v1::Incident& incident = update.incident();
  std::string text = absl::StrFormat("#%d ", update.number());
  if (before.summary() == incident.summary() && before.severity() == incident.severity()) {
    return text + incident.outcome() + "\n";
  }
  absl::StrAppendFormat(&text, "%s %s, blames [%s]", incident.severity(), incident.kind(),
                        absl::StrJoin(incident.culprit_ranks(), ", "));
  if (!incident.locations().empty()) {
    absl::StrAppendFormat(&text, ", line %d", incident.locations(0).line());
  }
  const std::string& advice = incident.advice().at(0);
  return absl::StrFormat("%s\n  %s\n  %s\n", text, incident.summary(),
                         advice.substr(0, advice.find(". ")));
}

}  // namespace

std::string RunScript(const std::string& script) {
  const Scenario scenario = Parse(script);
  Simulator job(scenario.program);
  coordinator::Coordinator coordinator(scenario.options);
  std::string output;
  std::map<int, v1::Incident> told;
  v1::WatchResponse response;
  job.Advance(0);
  for (int sequence = 1; job.now() <= kLongestScenario; ++sequence) {
    v1::WatchRequest report = job.Report(0, 1);
    for (v1::Process& process : *report.mutable_processes()) {
      if (!process.has_activity()) continue;
      process.mutable_activity()->set_partly_measured(scenario.partly_measured);
    }
    report.set_sequence(sequence);
    report.set_look(response.look());
    for (const auto& request : response.stack_requests()) {
      report.add_stacks()->set_request_id(request.id());
    }
    const absl::Time now = absl::UnixEpoch() + absl::Seconds(job.now());
    response = coordinator.Handle(report, now, now);
    const std::string time = absl::StrFormat("%g s: ", job.now());
    for (const v1::IncidentUpdate& update : response.incidents()) {
      output += time + Describe(update, std::exchange(told[update.number()], update.incident()));
    }
    if (job.IsOver() && !response.verdict_pending()) return output + time + "over\n";
    std::vector<int64_t> ended;
    for (const int64_t id : response.end_process_ids()) {
      job.End(id);
      ended.push_back(id - 1);
    }
    if (!ended.empty()) output += time + "ends " + absl::StrJoin(ended, ", ") + "\n";
    if (job.now() >= scenario.network_cut_at) job.CutNetwork();
    job.Advance(kTick);
  }
  return output + "runs on\n";
}

}  // namespace hangdog::sim
