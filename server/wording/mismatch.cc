// The details of ranks that disagree: about the rendezvous, a group, or a call.
#include <algorithm>

#include "absl/strings/str_join.h"
#include "proto/util/rank_blocks.h"
#include "proto/util/store.h"
#include "server/wording/causes.h"
#include "server/wording/library_mismatch.h"
#include "server/wording/paths.h"

namespace hangdog::wording {
namespace {

using diagnosis::Caller;
using diagnosis::Side;

std::string SettingText(Cause cause, const v1::Membership& membership) {
  if (cause == Cause::kWorldSizeDiffers) return absl::StrCat(membership.world_size());
  const std::string job(StoreJob(membership.store()));
  return job.empty() ? membership.store() : "of job " + job;
}

RankRow EarlyExitRow(const Member& member) {
  const v1::Exit& exit = member.process->exit();
  return {member.rank,
          exit.has_code() ? absl::StrCat("exited with status ", exit.code()) : "exited",
          member.process->ending().site()};
}

std::string RequestText(const v1::GroupRequest& request) {
  return "new_group for " + RanksText(RanksIn(request));
}

// What followed from the calls.
void AddOutcome(const Finding& finding, v1::Incident& incident) {
  if (const diagnosis::Failure* failure = finding.failure) {
    AddEvidence(incident, NameOf(*failure->member), " then died of ",
                failure->exception != nullptr ? ExceptionText(*failure->exception)
                                              : failure->process->exit().signal());
  } else if (diagnosis::AnyTimesOut(finding.waiters)) {
    incident.add_evidence("The timeout that the script set is left to fire.");
  } else if (finding.waiters.empty()) {
    incident.add_evidence(
        finding.divergence->sides.front().front().call->state() == v1::CALL_STATE_DONE
            ? "Every rank returned from the call with no error, so its results are corrupt."
            : "The call may hang, or return corrupt results with no error.");
  }
}

// "(collective #7, default group)"
std::string NumberText(const Finding& finding) {
  const diagnosis::Divergence& divergence = *finding.divergence;
  if (finding.snapshot->options.sampled) return "(" + GroupText(divergence.group()) + ")";
  return absl::StrCat("(collective #", divergence.number, ", ", GroupText(divergence.group()), ")");
}

// "rank 0 called barrier where rank 1 called all_reduce (collective #7, default group)"
std::string ConflictText(const Finding& finding) {
  const Side& odd = finding.divergence->sides.front();
  const Side& rest = finding.divergence->sides.back();
  const bool same_operation = odd.front().call->operation() == rest.front().call->operation();
  const auto called = [&](const Side& side) {
    const v1::Call& call = *side.front().call;
    return absl::StrCat(RanksText(RanksOfSide(side)), " called ",
                        same_operation ? CallText(call) : OperationText(call),
                        same_operation && call.inferred() ? " for DDP" : "");
  };
  return absl::StrCat(called(odd), " where ", called(rest), " ", NumberText(finding));
}

std::vector<RankCall> CallsOf(const diagnosis::Divergence& divergence) {
  std::vector<RankCall> calls;
  for (const Side& side : divergence.sides) {
    for (const Caller& caller : side) calls.push_back({caller.member, caller.call});
  }
  return calls;
}

void AddCallRows(const std::vector<RankCall>& calls, v1::Incident& incident) {
  std::vector<RankRow> rows;
  rows.reserve(calls.size());
  for (const auto& [member, call] : calls) {
    rows.push_back({member->rank, CallText(*call), call->site(), RemarkText(*member, *call)});
  }
  AddRows(rows, incident);
}

}  // namespace

void DescribeRendezvous(const Finding& finding, v1::Incident& incident) {
  const Training& training = finding.snapshot->training;
  if (!finding.sides.empty()) {
    const Members& odd = finding.sides.front();
    const Members& rest = finding.sides.back();
    incident.set_summary(absl::StrCat(
        NamesOf(odd),
        finding.cause == Cause::kWorldSizeDiffers ? " gave world size " : " gave the address ",
        SettingText(finding.cause, *odd.front()->membership), " where ", NamesOf(rest), " gave ",
        SettingText(finding.cause, *rest.front()->membership)));
  } else if (finding.cause == Cause::kDuplicateRank) {
    const auto pid = [&](const Member* member) {
      return absl::StrCat(member->process->pid(),
                          training.SpansHosts() ? " on " + member->host->host() : "");
    };
    const Members& duplicates = finding.members;
    AddEvidence(incident, "Pids ", pid(duplicates[0]), " and ", pid(duplicates[1]), " both claim ",
                NameOf(*duplicates[0]));
  } else if (finding.cause == Cause::kExitedBeforeJoining) {
    AddRows(finding.members, EarlyExitRow, incident);
  }
  if (finding.failure != nullptr && finding.failure->exception != nullptr) {
    AddEvidence(incident, NameOf(*finding.failure->member), " gave up with ",
                ExceptionText(*finding.failure->exception));
  }
  std::vector<RankRow> rows;
  for (const Member& member : training.members) {
    const v1::Membership& membership = *member.membership;
    const bool failed = membership.phase() == v1::PHASE_JOIN_FAILED;
    rows.push_back({member.rank, failed ? "failed to join" : "arrived", membership.site(),
                    absl::StrCat("world size ", membership.world_size())});
  }
  AddRows(rows, incident);
  const std::vector<int> missing = training.MissingRanks();
  if (!missing.empty()) AddEvidence(incident, "Not seen: ", RanksText(missing));
}

void DescribeGroupMismatch(const Finding& finding, v1::Incident& incident) {
  const int number = finding.request_number;
  const auto request_of = [&](const Member& member) -> const v1::GroupRequest& {
    return *std::ranges::find(member.membership->requests(), number, &v1::GroupRequest::number);
  };
  const auto row_of = [&](const Member& member) {
    return RankRow{member.rank, RequestText(request_of(member)), request_of(member).site()};
  };
  for (const Members& side : finding.sides) AddRows(side, row_of, incident);
  const Members& odd = finding.sides.front();
  const Members& rest = finding.sides.back();
  const v1::GroupRequest& unusual = request_of(*odd.front());
  const v1::GroupRequest& usual = request_of(*rest.front());
  incident.set_summary(absl::StrCat(NamesOf(odd), " called ", RequestText(unusual), " where ",
                                    NamesOf(rest), " called ", RequestText(usual), " (new_group #",
                                    number, ")"));
  const auto is_same_later = [&](const v1::GroupRequest& request) {
    return request.number() > number && HaveSameRanks(request, unusual);
  };
  if (std::ranges::any_of(rest.front()->membership->requests(), is_same_later)) {
    AddEvidence(incident, NamesOf(odd), " skipped the new_group at ", PlaceText(usual.site()));
  }
}

void DescribeMismatch(const Finding& finding, v1::Incident& incident) {
  const diagnosis::Divergence& divergence = *finding.divergence;
  const Side& odd = divergence.sides.front();
  const Side& rest = divergence.sides.back();
  incident.set_summary(ConflictText(finding));
  const std::vector<RankCall> calls = CallsOf(divergence);
  AddCallRows(calls, incident);
  // The context is then the cause, and the paths have nothing to do with each other.
  if (odd.front().call->context() == rest.front().call->context()) AddBranches(calls, incident);
  if (finding.cause == Cause::kCallInThread) AdviseOnThreadInLibrary(finding, incident);
  for (const Side& side : divergence.sides) AddHiddenExceptions(*side.front().member, incident);
  if (finding.cause == Cause::kUnreducedGradients) {
    const v1::UnreducedGradients& unreduced = finding.members.front()->process->unreduced();
    AddEvidence(incident, "On ", NamesOf(finding.members),
                ", DDP still waits for gradients of the forward pass at ",
                PlaceText(unreduced.site()), unreduced.parameters().empty() ? "" : ": ",
                absl::StrJoin(unreduced.parameters(), ", "));
    AddLocation(unreduced.site(), incident);
  }
  std::vector<int> returned;
  for (const auto& [member, call] : calls) {
    if (call->state() == v1::CALL_STATE_DONE && !member->over()) returned.push_back(member->rank);
  }
  if (divergence.unfinished && !returned.empty()) {
    AddEvidence(incident, RanksDo(returned, "has", "have"),
                " returned from the call, perhaps with wrong data");
  }
  AddOutcome(finding, incident);
}

void DescribeEarlierMismatch(const Finding& finding, v1::Incident& incident) {
  AddEvidence(incident, "Just before, ", ConflictText(finding));
  incident.add_advice(
      "Make those calls agree first. They gave wrong results, which may have caused this failure.");
  auto& advice = *incident.mutable_advice();
  std::rotate(advice.pointer_begin(), advice.pointer_end() - 1, advice.pointer_end());
  AddLocation(finding.divergence->sides.front().front().call->site(), incident);
}

void DescribeStrayCall(const Finding& finding, v1::Incident& incident) {
  if (DescribeWithLibraries(finding, incident)) return;
  const bool is_tie = finding.members.size() == finding.others.size();
  if (finding.cause == Cause::kExtraBatch || (finding.cause == Cause::kLoneCall && is_tie)) {
    incident.mutable_advice(0)->append(
        " Give every rank the same number of batches (a DistributedSampler, or drop_last=True), or "
        "run the loop under `with model.join():`.");
  }
}

void DescribeArgumentMismatch(const Finding& finding, v1::Incident& incident) {
  if (DescribeWithLibraries(finding, incident)) return;
  const std::vector<Side>& sides = finding.divergence->sides;
  if (!diagnosis::SameSite(*sides.front().front().call, *sides.back().front().call)) {
    incident.add_advice("Every rank must make the same collective calls in the same order.");
  }
}

void DescribeSplits(const Finding& finding, v1::Incident& incident) {
  const auto error = finding.divergence->splits.value_or(diagnosis::SplitsError());
  const auto bytes = static_cast<uint64_t>(error.surplus);
  const std::string amount =
      error.surplus < 0 ? BytesText(-bytes) + " less" : BytesText(bytes) + " more";
  std::string what = "the ranks do not send what their peers expect";
  if (error.sender != kNoRank) {
    const std::string receiver =
        error.receiver == error.sender ? "itself" : RanksText({error.receiver});
    what = absl::StrCat(RanksText({error.sender}), " sends ", receiver, " ", amount,
                        " than is expected");
  } else if (error.surplus != 0) {
    AddEvidence(incident, "In all, they send ", amount, " than they expect");
  }
  incident.set_summary(absl::StrCat("in all_to_all, ", what, " ", NumberText(finding)));
  AddCallRows(CallsOf(*finding.divergence), incident);
  AddOutcome(finding, incident);
}

void DescribeDivergentRange(const Finding& finding, v1::Incident& incident) {
  const diagnosis::DivergentRange& range = *finding.snapshot->divergent_range;
  incident.set_summary(absl::StrCat(
      RanksText(range.sides.front()), " made a different call from ", RanksText(range.sides.back()),
      " (",
      range.first == range.last ? "collective"
                                : absl::StrCat("between collectives #", range.first, " and"),
      " #", range.last, ", ", GroupText(range.group), ")"));
}

}  // namespace hangdog::wording
