// The ranks cannot find each other.
#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/text/words.h"
#include "proto/util/store.h"
#include "server/diagnosis/analysis/divergence.h"
#include "server/diagnosis/rules/rules.h"
#include "server/wording/signals.h"
#include "server/wording/wording.h"

namespace hangdog::diagnosis {
namespace {

using membership::Member;
using membership::Training;

// A launcher that has noticed the loss of a child has this long to start another.
constexpr double kSecondsToReplace = 3;

Finding NewFault(std::string summary, std::vector<int> culprits, const std::string& advice) {
  Finding finding =
      NewFinding(kind::kRendezvous, severity::kWarning, std::move(summary), std::move(culprits));
  finding.incident.add_advice(advice);
  return finding;
}

std::optional<Finding> FindDuplicates(const Training& training) {
  const auto& members = training.members;
  std::vector<int> doubled;
  for (size_t i = 1; i < members.size(); ++i) {
    if (members[i].rank == members[i - 1].rank) doubled.push_back(members[i].rank);
  }
  if (doubled.empty()) return std::nullopt;
  Finding finding =
      NewFault("more than one process claims " + RanksText(doubled), doubled,
               "Give each process its own rank: node number * processes per node + local rank. Two "
               "trainings at once need a port each.");
  const Member* first = training.Find(doubled.front());
  const auto name_of = [&](const Member& member) {
    return absl::StrCat(member.process->pid(),
                        training.SpansHosts() ? " on " + member.host->host() : "");
  };
  finding.incident.add_evidence(absl::StrCat("Pids ", name_of(*first), " and ",
                                             name_of(*std::next(first)), " both claim rank ",
                                             first->rank, "."));
  return finding;
}

std::optional<Finding> FindLostChild(const Training& training) {
  if (training.launch_size != training.world_size) return std::nullopt;
  std::vector<const Member*> lost;
  std::vector<RankRow> rows;
  for (const Member& outsider : training.outsiders) {
    if (outsider.alive() || WasDismissed(*outsider.process)) continue;
    lost.push_back(&outsider);
    const v1::Exit& exit = outsider.process->exit();
    rows.push_back({outsider.rank,
                    exit.has_code() ? absl::StrCat("exited with status ", exit.code()) : "exited",
                    outsider.process->ending().site()});
  }
  if (lost.empty()) return std::nullopt;
  Finding finding =
      NewFault(NamesOf(lost) + " exited without calling init_process_group", RankList(lost),
               "Every rank must join, even one with nothing to do. Look for an early "
               "return, or start fewer ranks.");
  AddRows(rows, finding.incident);
  finding.fault = FaultOf(*lost.front());
  const v1::Process& first = *lost.front()->process;
  finding.settling = first.slot().collected() && !first.slot().by_torch() &&
                     first.exit().seconds_ago() < kSecondsToReplace;
  return finding;
}

template <typename Value>
std::optional<Finding> FindDisagreement(const Training& training, const std::string& about,
                                        Value value_of, const std::string& advice) {
  std::map<std::string, std::vector<int>> by_value;
  for (const Member& member : training.members) by_value[value_of(member)].push_back(member.rank);
  if (by_value.size() < 2) return std::nullopt;
  std::vector<std::pair<std::string, std::vector<int>>> sorted(by_value.begin(), by_value.end());
  std::ranges::stable_sort(sorted, {}, [](const auto& side) { return side.second.size(); });
  std::vector<std::vector<int>> sides;
  sides.reserve(sorted.size());
  for (const auto& [value, ranks] : sorted) sides.push_back(ranks);
  return NewFault(absl::StrCat(RanksText(sides.front()), " gave ", about, " ", sorted.front().first,
                               " where ", RanksText(sides.back()), " gave ", sorted.back().first),
                  Minority(sides, 0), advice);
}

std::optional<Finding> FindWrongSetting(const Training& training) {
  const auto world_size = [](const Member& m) { return absl::StrCat(m.membership->world_size()); };
  if (auto finding =
          FindDisagreement(training, "world size", world_size,
                           "Give every rank the same world size: the number of ranks.")) {
    return finding;
  }
  const auto store = [](const Member& m) {
    // Hosts may have different names for the coordinator.
    const std::string_view job = StoreJob(m.membership->store());
    return job.empty() ? m.membership->store() : "of job " + std::string(job);
  };
  const auto port = [](const Member& m) { return StorePort(m.membership->store()); };
  const auto& members = training.members;
  // Different names for one host are no fault, so long as a rank is missing to explain the wait.
  const bool one_port =
      port(members.front()) != 0 &&
      std::ranges::count(members, port(members.front()), port) == std::ssize(members);
  if (!one_port || training.MissingRanks().empty()) {
    if (auto finding = FindDisagreement(
            training, "the address", store,
            "Every rank needs the same MASTER_ADDR and MASTER_PORT. Choose a free port once, in "
            "the launcher, and not in each rank.")) {
      return finding;
    }
  }
  if (const int last = members.back().rank; last >= training.world_size) {
    return NewFault(
        absl::StrCat("rank ", last, " does not fit a world size of ", training.world_size), {last},
        "Ranks count from 0 to one less than the world size.");
  }
  return std::nullopt;
}

std::optional<Finding> FindStaleStore(const Training& training) {
  const auto found_data = [](const Member& member) { return member.membership->store_had_data(); };
  if (!std::ranges::all_of(training.members, found_data)) return std::nullopt;
  const std::string path(
      absl::StripPrefix(training.members.front().membership->store(), "file://"));
  Finding finding =
      NewFault(absl::StrCat("the store ", path, " was left by an earlier run"), {},
               "Delete that file before each run, or give each run a new name for it.");
  finding.incident.add_evidence(
      "It held data before the first rank arrived, so ranks try the addresses of processes that "
      "are gone.");
  return finding;
}

bool IsOnOneHost(const Training& training) {
  const std::string& store = training.members.front().membership->store();
  const bool is_local = StorePort(store) == 0 ? StoreJob(store).empty() : IsLoopbackStore(store);
  return (is_local && !training.SpansHosts()) || training.launch_size >= training.world_size;
}

Finding DescribeAbsence(const Training& training) {
  const std::vector<int> missing = training.MissingRanks();
  if (missing.empty()) {
    const bool at_coordinator = !StoreJob(training.members.front().membership->store()).empty();
    return NewFault(
        "all ranks have called init_process_group, but they do not connect", {},
        absl::StrCat("Check ", at_coordinator ? "that `hangdog serve` runs" : "MASTER_ADDR",
                     ", the firewall, and the interface in GLOO_SOCKET_IFNAME."));
  }
  if (!IsOnOneHost(training) && training.outsiders.empty()) {
    return NewFault(absl::StrCat("init_process_group still waits for one or more of ",
                                 RanksText(missing), ", which hangdog does not watch"),
                    {}, "Check that the other hosts have started, with the same address and port.");
  }
  const bool too_few = training.launch_size > 0 && training.launch_size < training.world_size &&
                       training.outsiders.empty();
  Finding finding = NewFault(
      RanksDo(missing, "has", "have") + " not called init_process_group", missing,
      too_few ? absl::StrCat("The world size is ", training.world_size, ", but only ",
                             training.launch_size, " ranks were started. Set WORLD_SIZE to ",
                             training.launch_size, ", or start the others.")
              : "See what keeps it from starting. The others go on as soon as it joins.");
  for (const Member& outsider : training.outsiders) {
    finding.suspects.push_back(
        {.process = outsider.key(),
         .rank = outsider.rank,
         .state = outsider.alive()
                      ? ActivityText(outsider.activity(),
                                     outsider.activity().idle_seconds() > 2 * kSettledSeconds)
                      : "exited"});
  }
  return finding;
}

bool HasWaitedLongEnough(const std::vector<const Waiter*>& waiters, const Look& look) {
  const Training& training = look.training;
  const Options& options = look.options;
  const auto is_busy = [&](const Member& outsider) {
    return outsider.alive() && outsider.activity().idle_seconds() < options.stall_after - 1;
  };
  const bool on_their_way = training.outsiders.empty()
                                ? !IsOnOneHost(training) && !training.MissingRanks().empty()
                                : std::ranges::all_of(training.outsiders, is_busy);
  const double threshold = on_their_way ? options.busy_after : options.stall_after;
  const Member* awaited = training.outsiders.empty() ? nullptr : &training.outsiders.front();
  const auto is_overlong = [&](const Waiter* w) {
    return IsOverlong(*w, threshold, awaited, options);
  };
  // Once all are there, it is the time since the last arrival that counts.
  return training.MissingRanks().empty() ? std::ranges::all_of(waiters, is_overlong)
                                         : std::ranges::any_of(waiters, is_overlong);
}

void AddArrivals(const Training& training, v1::Incident& incident) {
  std::vector<RankRow> rows;
  for (const Member& member : training.members) {
    const v1::Membership& membership = *member.membership;
    const bool failed = membership.phase() == v1::PHASE_JOIN_FAILED;
    rows.push_back({member.rank, failed ? "failed to join" : "arrived", membership.site(),
                    absl::StrCat("world size ", membership.world_size())});
  }
  AddRows(rows, incident);
  const std::vector<int> missing = training.MissingRanks();
  if (!missing.empty()) incident.add_evidence(absl::StrCat("Not seen: ", RanksText(missing), "."));
}

bool FailedToJoin(const Failure& failure) {
  const v1::Phase phase = failure.member->membership->phase();
  return phase == v1::PHASE_JOIN_FAILED ||
         (phase == v1::PHASE_JOINING && IsAbort(failure.member->process->exit().signal()));
}

// `failure` is the training's first. It is left to the other rules unless the start explains it.
std::optional<Finding> ExplainFailure(const Failure& failure, const Training& training) {
  const bool joining = FailedToJoin(failure);
  if (failure.Is(signatures::Cause::kPortInUse) || !(joining || failure.victim))
    return std::nullopt;
  std::optional<Finding> finding = FindWrongSetting(training);
  if (!finding) finding = FindStaleStore(training);
  if (!finding && failure.Is(signatures::Cause::kRendezvousTimeout))
    finding = DescribeAbsence(training);
  if (!finding) return std::nullopt;
  if (failure.exception != nullptr) {
    finding->incident.add_evidence(absl::StrCat(Capitalized(NameOf(*failure.member)),
                                                " gave up with ", ExceptionText(*failure.exception),
                                                "."));
  }
  finding->fault = FaultOf(*failure.member);
  return finding;
}

}  // namespace

std::optional<Finding> FindRendezvousFault(const Look& look) {
  const Training& training = look.training;
  const auto is_unjoined = [](const Member& member) {
    const v1::Phase phase = member.membership->phase();
    return phase == v1::PHASE_JOINING || phase == v1::PHASE_JOIN_FAILED;
  };
  std::optional<Finding> finding = FindDuplicates(training);
  if (!finding && std::ranges::none_of(training.members, is_unjoined)) return std::nullopt;

  std::vector<const Waiter*> waiters;
  for (const Waiter& waiter : look.waits.waiters()) {
    if (waiter.wait->kind() == v1::WAIT_KIND_JOIN) waiters.push_back(&waiter);
  }
  const bool crashed = std::ranges::count(look.failures, false, &Failure::victim) > 0;
  if (!finding && !crashed && (!look.failures.empty() || !waiters.empty())) {
    finding = FindLostChild(training);
  }
  if (!finding && !look.failures.empty()) finding = ExplainFailure(look.failures.front(), training);

  if (finding) {
    finding->incident.set_severity(severity::kFatal);
    finding->hopeless = !AnyTimesOut(waiters);
    if (finding->fault.empty()) finding->fault = "duplicates in " + training.id;
    for (const Waiter* waiter : waiters)
      finding->seconds = std::max(finding->seconds, waiter->seconds());
  } else {
    const bool frozen = std::ranges::any_of(training.members, &Member::frozen);
    if (waiters.empty() || frozen || crashed || !HasWaitedLongEnough(waiters, look))
      return std::nullopt;
    finding = FindWrongSetting(training);
    if (!finding) finding = FindStaleStore(training);
    if (!finding) finding = DescribeAbsence(training);
    RestOn(waiters, *finding);
  }
  AddArrivals(training, finding->incident);
  return finding;
}

}  // namespace hangdog::diagnosis
