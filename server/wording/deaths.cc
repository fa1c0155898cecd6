// The details of processes, GPUs and hosts that are gone.
#include <algorithm>
#include <set>

#include "server/diagnosis/analysis/paths.h"
#include "server/wording/causes.h"
#include "server/wording/failure.h"
#include "server/wording/gpu_faults.h"
#include "server/wording/libraries.h"
#include "server/wording/memory_figures.h"

namespace hangdog::wording {
namespace {

RankRow LeaverRow(const Member& member) {
  const v1::Process& process = *member.process;
  const v1::Frame& exit_site = process.ending().site();
  if (member.membership->phase() == v1::PHASE_LEFT && exit_site.file().empty()) {
    return {member.rank, "called destroy_process_group", member.membership->left_at()};
  }
  const v1::Wait& last = member.membership->broken_wait();
  if (last.kind() == v1::WAIT_KIND_DESTROY)
    return {member.rank, "called destroy_process_group", last.site()};
  const bool has_code = process.exit().has_code() || process.ending().has_exit_code();
  const int code = process.exit().has_code() ? process.exit().code() : process.ending().exit_code();
  const std::string what =
      has_code ? absl::StrCat("exited with status ", code) : "exited, or was killed";
  if (!exit_site.file().empty()) return {member.rank, what, exit_site};
  const v1::Frame& seen = process.last_seen().file().empty() ? last.site() : process.last_seen();
  return {member.rank, what, seen, seen.file().empty() ? "" : "last seen here"};
}

// "host node2 (ranks 4-7) has", "hosts node2 and 3 more (ranks 4-19) have"
std::string HostsDo(const Members& lost, const char* one, const char* many) {
  std::set<std::string> names;
  for (const Member* member : lost) names.insert(member->host->host());
  const std::string ranks = " (" + NamesOf(lost) + ") ";
  if (names.size() == 1) return absl::StrCat("host ", *names.begin(), ranks, one);
  const std::string others =
      names.size() == 2 ? *names.rbegin() : absl::StrCat(names.size() - 1, " more");
  return absl::StrCat("hosts ", *names.begin(), " and ", others, ranks, many);
}

void AddLastReports(const Members& lost, v1::Incident& incident) {
  const auto row_of = [](const Member& member) {
    const auto& waits = member.membership->waits();
    return RankRow{member.rank, "last seen on " + member.host->host(),
                   waits.empty() ? member.process->last_seen() : waits[0].site()};
  };
  AddRows(lost, row_of, incident);
  if (!lost.front()->host->interrupted()) AddLastMemoryReport(*lost.front()->host, incident);
}

}  // namespace

// The rank that refused the launch has worded it.
void DescribeRefusal(const Finding& finding, v1::Incident& incident) {
  incident = finding.members.front()->process->refusal();
}

void DescribeGpuFault(const Finding& finding, v1::Incident& incident) {
  const v1::Process& first = *finding.members.front()->process;
  const v1::GpuFault& fault = first.gpu_fault();
  incident.set_summary(
      absl::StrCat("the GPU of ", NamesOf(finding.members), " ", GpuFaultText(fault)));
  AddEvidence(incident, "It is ", fault.uuid(), ", a ", fault.device_name());
  incident.add_advice(GpuFaultAdvice(fault));
  if (const diagnosis::Failure* failure = finding.failure;
      failure != nullptr && failure->exception != nullptr) {
    AddEvidence(incident, NameOf(*failure->member), " then raised ",
                ExceptionText(*failure->exception));
    AddLocation(UserFrame(failure->exception->frames()), incident);
  }
  AddLocation(first.last_seen(), incident);
}

void DescribeExit(const Finding& finding, v1::Incident& incident) {
  AddRows(finding.members, LeaverRow, incident);
  AddHiddenExceptions(*finding.members.front(), incident);
  AddWaiterRows(finding.waiters, incident);
  // Ranks that have finished in good order may be right, and the call the mistake.
  const v1::Process& leaver = *finding.members.front()->process;
  if (finding.waiters.empty() || leaver.exit().code() != 0 || leaver.ending().exit_code() != 0)
    return;
  const Waiter& waiter = *finding.waiters.front();
  const std::string usual = incident.advice(0);
  if (AdviseOnCalls(diagnosis::StackOf(*waiter.member, waiter.wait->call()), {}, incident))
    incident.add_advice(usual);
}

void DescribeVictim(const Finding& finding, v1::Incident& incident) {
  const diagnosis::Failure& failure = *finding.failure;
  if (incident.summary().empty()) {
    incident.set_summary(absl::StrCat(NameOf(*failure.member), " ",
                                      failure.signature->stage == signatures::Stage::kEcho
                                          ? "lost the connection to another rank"
                                          : KnownErrorSummary(failure.signature->cause)));
  }
  if (failure.exception == nullptr && failure.signature != nullptr) {
    AddEvidence(incident, NameOf(*failure.member), " died of SIGABRT",
                failure.process->native()
                    ? " once its call had failed"
                    : ", which is how torch's watchdog ends a rank whose call has failed");
    for (const Member* late : finding.members) AddLocation(late->process->last_seen(), incident);
    AddLocation(failure.wait->site(), incident);
  }
  if (failure.exception == nullptr) return;
  AddEvidence(incident, "The error was ", ExceptionText(*failure.exception));
  AddLocation(UserFrame(failure.exception->frames()), incident);
}

void DescribeLostHost(const Finding& finding, v1::Incident& incident) {
  const Members& lost = finding.members;
  const diagnosis::Failure& failure = *finding.failure;
  incident.set_summary(absl::StrCat(lost.front()->host->interrupted()
                                        ? HostsDo(lost, "was stopped", "were stopped")
                                        : HostsDo(lost, "fell silent", "fell silent"),
                                    ", and then ", NameOf(*failure.member), " failed"));
  AddEvidence(incident, "The last report came ", SecondsText(lost.front()->silent_seconds), " ago");
  if (failure.exception != nullptr) {
    AddEvidence(incident, NameOf(*failure.member), " ended with ",
                ExceptionText(*failure.exception));
  }
  AddLastReports(lost, incident);
}

void DescribeSilentHost(const Finding& finding, v1::Incident& incident) {
  const Members& lost = finding.members;
  incident.set_summary(absl::StrCat(HostsDo(lost, "has", "have"), " not reported for ",
                                    SecondsText(lost.front()->silent_seconds)));
  AddLastReports(lost, incident);
  // Advice on memory, if there is any, is the more relevant.
  std::ranges::reverse(*incident.mutable_advice());
  if (!finding.waiters.empty()) {
    const Waiter& first = *finding.waiters.front();
    AddEvidence(incident, RanksDo(RanksOf(finding.waiters), "has", "have"), " waited ",
                SecondsText(first.seconds()), " in ", WaitText(*first.wait));
    AddWaiterRows(finding.waiters, incident);
  } else if (std::ranges::any_of(finding.snapshot->training.Everyone(), &Member::heard)) {
    incident.add_evidence("No other rank is held up, so its training may be going on unseen.");
  }
}

}  // namespace hangdog::wording
