#include "server/wording/causes.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace hangdog::wording {
namespace {

// The texts may hold what PlaceholdersOf defines. `details` adds to them, and may be null.
struct Wording {
  Cause cause;
  Details* details;
  const char* summary = "";
  const char* advice = "";
  const char* evidence = "";
};

constexpr char kNotJoined[] = "{others have} not called init_process_group";
constexpr char kNotConnected[] =
    "all ranks have called init_process_group, but they do not connect";
constexpr char kLostBatch[] = "a DataLoader worker of {who} lost a batch that is still awaited";
constexpr char kDebugNccl[] =
    "Run with NCCL_DEBUG=INFO to see the links that it uses. Check NCCL_SOCKET_IFNAME, and try "
    "NCCL_P2P_DISABLE=1.";
constexpr char kIfMeant[] =
    R"( If this is meant to take long, put it in a hangdog.expect("name", "20m") block.)";
constexpr char kUnseenCalls[] =
    "hangdog cannot see all calls of {others}. All other ranks have entered this one.";

constexpr Wording kWordings[] = {
    {Cause::kLaunchRefused, DescribeRefusal},
    {Cause::kGpuFault, DescribeGpuFault},

    {Cause::kDuplicateRank, DescribeRendezvous, "more than one process claims {who}",
     "Give each process its own rank: node number * processes per node + local rank. Two trainings "
     "at once need a port each."},
    {Cause::kExitedBeforeJoining, DescribeRendezvous,
     "{who} exited without calling init_process_group",
     "Every rank must join, even one with nothing to do. Look for an early return, or start fewer "
     "ranks."},
    {Cause::kWorldSizeDiffers, DescribeRendezvous, "",
     "Give every rank the same world size: the number of ranks."},
    {Cause::kAddressDiffers, DescribeRendezvous, "",
     "Every rank needs the same MASTER_ADDR and MASTER_PORT. Choose a free port once, in the "
     "launcher, and not in each rank."},
    {Cause::kRankOutOfRange, DescribeRendezvous, "{who} does not fit a world size of {world size}",
     "Ranks count from 0 to one less than the world size."},
    {Cause::kStaleStore, DescribeRendezvous, "the store {store} was left by an earlier run",
     "Delete that file before each run, or give each run a new name for it.",
     "It held data before the first rank arrived, so ranks try the addresses of processes that are "
     "gone."},
    {Cause::kStaleTorchrunStore, DescribeRendezvous,
     "torchrun has restarted the ranks, but its store still holds their old addresses",
     "Give torchrun --rdzv-backend=hangdog, which has a new store for each attempt. Or leave out "
     "its --max-restarts, and use hangdog run --restarts.",
     "A rank that comes before its peer reads the address that the peer had in the last attempt."},
    {Cause::kCannotConnect, DescribeRendezvous, kNotConnected,
     "Check MASTER_ADDR, the firewall, and the interface in GLOO_SOCKET_IFNAME."},
    {Cause::kCannotConnectOnDevice, DescribeRendezvous, kNotConnected,
     "Check MASTER_ADDR, the firewall, and the interface in NCCL_SOCKET_IFNAME. NCCL_DEBUG=INFO "
     "shows how far NCCL has got.",
     "This call also sets up NCCL, which may only be slow."},
    {Cause::kCannotConnectAtCoordinator, DescribeRendezvous, kNotConnected,
     "Check that `hangdog serve` runs, the firewall, and the interface in GLOO_SOCKET_IFNAME."},
    {Cause::kUnwatchedRankAbsent, DescribeRendezvous,
     "init_process_group still waits for one or more of {others}, which hangdog does not watch",
     "Check that the other hosts have started, with the same address and port."},
    {Cause::kTooFewRanksStarted, DescribeRendezvous, kNotJoined,
     "The world size is {world size}, but only {launch size} ranks were started. Set WORLD_SIZE to "
     "{launch size}, or start the others."},
    {Cause::kRankAbsent, DescribeRendezvous, kNotJoined,
     "See what keeps it from starting. The others go on as soon as it joins."},

    {Cause::kGroupDiffers, DescribeGroupMismatch, "",
     "Every rank must call new_group for every group, in the same order and with the same ranks, "
     "even for a group that it is not in."},
    {Cause::kSplitsDiffer, DescribeSplits, "",
     "What one rank sends to another must be what that one expects: its input_split_sizes[j] on "
     "rank i is output_split_sizes[i] on rank j. Exchange the counts after their last change."},
    {Cause::kCallInExceptionHandler, DescribeMismatch, "",
     "Fix that exception first. It took {who} into an except or finally block, and the other ranks "
     "did not follow."},
    {Cause::kCallInSignalHandler, DescribeMismatch, "",
     "A signal comes to each rank at another moment, or only to some. Have the handler set a flag, "
     "and all_reduce that flag once in each step.",
     "{who} made this call from a signal handler."},
    {Cause::kCallInExitHandler, DescribeMismatch, "",
     "See why {who} finished first: all ranks must stop together. Make collective calls before the "
     "script ends, and not from atexit or __del__.",
     "{who} made this call from an exit handler, after the script had ended."},
    {Cause::kCallInThread, DescribeMismatch, "",
     "Two threads do not keep to one order on all ranks. Give the second thread a group of its "
     "own, made with new_group, or make its calls from the main thread.",
     "{who} made this call from a second thread, on a group that another thread uses too."},
    {Cause::kUnreducedGradients, DescribeMismatch, "",
     "If a branch leaves some parameters out of the loss, pass find_unused_parameters=True to "
     "DistributedDataParallel. If backward() was skipped, skip it on all ranks or on none. A "
     "constant loss skips it too: use the model's output times zero. If backward() is yet to come, "
     "make this call on all ranks."},
    {Cause::kModelDiffers, DescribeMismatch, "",
     "Every rank must build the same model, with the same parameters frozen. The buffers must "
     "agree too, as must any that DDP is told to ignore."},
    {Cause::kPathsDiffer, DescribeStrayCall, "",
     "Every rank must take the same path to its collective calls. Look for the condition or the "
     "loop count that differs between the ranks where their paths part."},
    {Cause::kRootDiffers, DescribeArgumentMismatch, "",
     "Every rank must name the same root. src and dst are global ranks, not local ones."},
    {Cause::kDtypeDiffers, DescribeArgumentMismatch, "",
     "Give the tensor the same dtype on every rank, as in torch.tensor(x, dtype=torch.float64). An "
     "empty sum, for one, is an integer."},
    {Cause::kSizeDiffers, DescribeArgumentMismatch, "",
     "The tensor must have the same size on every rank: pad it to a common size, or use "
     "all_gather_object."},
    {Cause::kReduceOpDiffers, DescribeArgumentMismatch, "",
     "Every rank must pass the same reduce op."},
    {Cause::kSkippedCall, DescribeStrayCall, "",
     "{who} skipped the call of {others}, which came at this point of the earlier steps. Look for "
     "a condition, a continue or a caught exception. Make the call even on a rank with nothing to "
     "add, or all_reduce a flag so that all ranks skip it together."},
    {Cause::kLoneForwardPass, DescribeStrayCall, "",
     "Only {who} ran this forward pass, and the DDP wrapper's forward talks to all ranks. To "
     "evaluate on one rank, call model.module(...) instead."},
    {Cause::kExtraBatch, DescribeStrayCall, "", "{who} began one more batch than {others}."},
    {Cause::kLoneCall, DescribeStrayCall, "",
     "{who} reached this call alone. If it is under a condition such as `if rank == 0`, make it on "
     "all ranks or take it out. If it follows the loop, {who} had one fewer batch, or skipped a "
     "backward pass."},
    {Cause::kOrderDiffers, DescribeStrayCall, "",
     "Every rank must make the same collective calls in the same order. Look for a condition or a "
     "loop count that differs on {who}."},
    {Cause::kHashDiffers, DescribeDivergentRange, "",
     "Every rank must make the same collective calls in the same order, with the same size, dtype, "
     "root and reduce op.",
     "The hosts' hashes of their calls differ, but some host can no longer show the calls "
     "themselves. The results may be corrupt."},

    {Cause::kCrash, DescribeCrash},
    {Cause::kOversizedMessage, DescribeCrash, "",
     "gloo aborts when a message is larger than the tensor that is to take it. Give the send and "
     "the recv the same size and dtype."},
    {Cause::kInvalidDevice, DescribeCrash},
    {Cause::kSharedDevice, DescribeCrash},
    {Cause::kExitedEarly, DescribeExit,
     "{who} {exited} without making the {bare call} call that {waiting} waited in",
     "All ranks must stop together. Broadcast a decision to stop early, and give every rank the "
     "same number of batches: with one fewer, a rank finishes first."},
    {Cause::kExitedWithError, DescribeExit,
     "{who} {exited} with an error status, and the launcher ended the others",
     "Its own output should say why it gave up."},
    {Cause::kTimeout, DescribeVictim, "{failed} timed out in {call}",
     "Check the network between the ranks, or raise the timeout."},
    {Cause::kTimeoutOnLateRank, DescribeVictim, "{failed} timed out in {call}, waiting for {who}",
     "See why that rank was late. If it is meant to be, raise the timeout."},
    {Cause::kConnectionLost, DescribeVictim, "",
     "No rank had ended before that. Check the network between the ranks."},
    {Cause::kConnectionLostToUnwatched, DescribeVictim, "",
     "hangdog does not watch {others}. Look there for the first error."},
    {Cause::kCallFailed, DescribeVictim, "{failed} failed in a collective call",
     "Fix this error. Any errors of other ranks follow from it."},

    {Cause::kSkippedNewGroup, DescribeDeadlock, "{who} called new_group, and {others} did not",
     "Every rank must call new_group for every group, in the same order, even for a group that it "
     "is not in."},
    {Cause::kMessageCycle, DescribeDeadlock, "",
     "Each send needs one recv, with the same tag, and waits for it. Check their counts and tags. "
     "If they agree, let one side receive first, or use isend and irecv."},
    {Cause::kGroupCycle, DescribeDeadlock, "",
     "Ranks that share several groups must use them in the same order. Reorder the calls, or start "
     "them all with async_op=True before waiting for any. If only some ranks ever reach one of "
     "these "
     "calls, make it on all of them, or take it out."},
    {Cause::kMessageCycleOnGpu, DescribeDeadlock, "",
     "A GPU runs a rank's sends and recvs in the order of their calls. Let one side send first, or "
     "start them together with batch_isend_irecv."},
    {Cause::kGroupCycleOnGpu, DescribeDeadlock, "",
     "Ranks that share several groups must use them in the same order: a GPU begins a call only "
     "when the one before it has completed."},

    {Cause::kLostBatch, DescribeLostBatch, kLostBatch,
     "A batch must pickle, and fit in shared memory. num_workers=0 needs neither."},
    {Cause::kLostBatchForMemory, DescribeLostBatch, kLostBatch},
    {Cause::kStoppedBySignal, DescribeStuckRank, "", "To let it go on: kill -CONT {pid}",
     "{first} (pid {pid}) was stopped by a signal {frozen for} ago."},
    {Cause::kStoppedByDebugger, DescribeStuckRank, "",
     "A debugger holds pid {pid}. Continue or detach it."},
    {Cause::kFrozen, DescribeStuckRank, "",
     "Look for a paused container, heavy swapping, or a hung disk or driver.",
     "No thread of pid {pid} has run for {frozen for}."},
    {Cause::kGpuBehind, DescribeStuckRank, "",
     "Look at what it queued before: a kernel that is slow, or never ends.",
     "{first} has queued the call, but its GPU has not reached it."},
    {Cause::kFinishedEarly, DescribeStuckRank, "",
     "Every rank must make the same collective calls before it finishes."},
    {Cause::kInDebugger, DescribeStuckRank, "",
     "The job goes on when you leave the debugger. hangdog will not end it."},
    {Cause::kIdle, DescribeStuckRank, "", "See what that line waits for.{if meant}"},
    {Cause::kBusy, DescribeStuckRank, "", "Look for a loop that never ends.{if meant}"},
    {Cause::kHangInDestroy, DescribeHangAtEnd,
     "{who} entered destroy_process_group {seconds} ago, but did not return",
     "Wait for every async call, and stop the threads that use the group, before destroying it. "
     "torch 2.4 can also deadlock there by itself, if a call has only just ended: sleep for a "
     "moment first, or upgrade."},
    {Cause::kHangAtExit, DescribeHangAtEnd, "{who} finished {seconds} ago, but did not exit",
     "Python waits at exit for threads that are not daemons, for child processes and for atexit "
     "handlers. Stop them, or start them with daemon=True."},

    {Cause::kStallWithoutHistory, DescribeStall, "",
     "Check that all ranks make the same calls, with tensors of the same size. Then check the "
     "network, with NCCL_DEBUG=INFO on GPUs.",
     "Their stacks do not show whether their calls differ."},
    {Cause::kStallInInferredCall, DescribeStall, "",
     "Check that all ranks have the same model and the same number of batches. Then check the "
     "network.",
     "This torch is too old to show whether the calls of DDP differ."},
    {Cause::kStallAfterError, DescribeStall, "",
     "Read NCCL's error in the job's output, and check the network between the ranks.",
     "NCCL has reported an error, so the call will not complete."},
    {Cause::kStallOnGpu, DescribeStall, "", kDebugNccl,
     "Every GPU has begun the call, and none has finished it."},
    {Cause::kStallBeforeGpu, DescribeStall, "", kDebugNccl,
     "NCCL may be setting up its connections, or the GPUs may be held up in earlier work."},
    {Cause::kStallOnNetwork, DescribeStall, "",
     "Check the network between the ranks: a firewall, a link that is down, or the wrong interface "
     "in GLOO_SOCKET_IFNAME.",
     "No data crosses the ranks' sockets, and their calls are not seen to differ."},
    {Cause::kStallWithUnseenCalls, DescribeStall, "",
     "Check that all ranks make the same calls in the same order.", kUnseenCalls},
    {Cause::kStallWithUnwatchedRanks, DescribeStall, "",
     "Look at those ranks. On another host, they need their own hangdog run.", kUnseenCalls},

    {Cause::kNoStepsInStore, DescribeJobStall, "",
     "A wait in a store ends only when that very key is set. Check that all ranks build it from "
     "the same values, and that whoever is to set it gets that far."},
    {Cause::kNoStepsWhileIdle, DescribeJobStall, "", "See what that line waits for.{if meant}"},
    {Cause::kNoStepsWhileWorking, DescribeJobStall, "",
     "Look for a loop that never ends, or a GPU that hangs.{if meant}"},

    {Cause::kHostSilent, DescribeSilentHost, "",
     "Check that the host or its container is up and not paused, that hangdog still runs there, "
     "and that it can reach the coordinator. Silence alone ends nothing."},
    {Cause::kHostLost, DescribeLostHost, "",
     "Look at that host: its container or machine may have been killed, pre-empted, or cut off "
     "from the network."},
};

static_assert(std::size(kWordings) == static_cast<size_t>(Cause::kCount) &&
                  std::ranges::adjacent_find(kWordings, std::greater_equal(), &Wording::cause) ==
                      std::end(kWordings),
              "each Cause needs one row, in the order of the enum");

using Placeholders = std::map<absl::string_view, std::string>;

// Those for which the finding has the facts.
Placeholders PlaceholdersOf(const Finding& finding) {
  const Training& training = finding.snapshot->training;
  const std::vector<int>& others = finding.others;
  Placeholders values = {
      {"{who}", finding.members.empty() ? RanksText(finding.culprits) : NamesOf(finding.members)},
      {"{others}", !others.empty() && others.front() < 0 ? "some ranks" : RanksText(others)},
      {"{others have}", RanksDo(others, "has", "have")},
      {"{waiting}", RanksText(RanksOf(finding.waiters))},
      {"{seconds}", SecondsText(finding.seconds)},
      {"{if meant}", finding.snapshot->options.sampled ? "" : kIfMeant},
      {"{world size}", absl::StrCat(training.world_size)},
      {"{launch size}", absl::StrCat(training.launch_size)}};
  if (!finding.waiters.empty()) values["{call}"] = WaitText(*finding.waiters.front()->wait);
  if (finding.wait != nullptr) values["{call}"] = WaitText(*finding.wait);
  if (values.contains("{call}"))
    values["{bare call}"] = std::string(absl::StripPrefix(values["{call}"], "a "));
  if (finding.failure != nullptr) values["{failed}"] = NameOf(*finding.failure->member);
  if (!training.members.empty()) {
    values["{store}"] =
        std::string(absl::StripPrefix(training.members.front().membership->store(), "file://"));
  }
  if (finding.members.empty()) return values;
  const Member& first = *finding.members.front();
  const bool exited = !first.alive() || first.process->has_ending() || !first.arrived();
  values["{first}"] = NameOf(first);
  values["{pid}"] = absl::StrCat(first.process->pid());
  values["{frozen for}"] = SecondsText(first.activity().frozen_seconds());
  values["{exited}"] = exited ? "exited" : "left the process group";
  return values;
}

// Whether the job is left to hang only because the user has not asked for more.
bool CouldBeAborted(const Finding& finding) {
  const diagnosis::Options& options = finding.snapshot->options;
  const auto is_spared = [](const Member* member) {
    return member->activity().in_debugger() || member->process->interactive();
  };
  return !finding.fatal && !finding.permanent && !finding.waits.empty() && !options.observe_only &&
         std::isinf(options.abort_after) && std::ranges::none_of(finding.members, is_spared);
}

}  // namespace

v1::Incident DescribeCause(const Finding& finding) {
  const Wording& wording = kWordings[static_cast<size_t>(finding.cause)];
  const Placeholders values = PlaceholdersOf(finding);
  const auto sentences = [&](const std::string& text) {
    const std::string filled = absl::StrReplaceAll(text, values);
    return text.starts_with('{') ? Capitalized(filled) : filled;
  };
  v1::Incident incident =
      NewIncident(finding.kind, "", absl::StrReplaceAll(wording.summary, values));
  if (*wording.evidence != '\0') incident.add_evidence(sentences(wording.evidence));
  if (*wording.advice != '\0') incident.add_advice(sentences(wording.advice));
  if (wording.details != nullptr) wording.details(finding, incident);

  incident.set_severity(finding.fatal ? severity::kFatal : severity::kWarning);
  incident.mutable_culprit_ranks()->Assign(finding.culprits.begin(), finding.culprits.end());
  if (finding.likely) incident.set_likely(true);
  if (finding.on_device && !finding.fatal && finding.snapshot->recoverable != nullptr) {
    const Member& member = *finding.snapshot->recoverable;
    const std::string& reason = member.process->may_recover();
    incident.add_limits(absl::StrCat(
        "The job is not ended, since ", NameOf(member),
        " may yet recover: ", reason.empty() ? "it has set a short timeout" : reason, "."));
  }
  if (CouldBeAborted(finding)) {
    incident.add_advice("To have such a job ended, run it with --abort-after 10m, for example.");
  }
  if (finding.fatal_after) {
    AddEvidence(incident, "The job has stalled for longer than --abort-after ",
                SecondsText(*finding.fatal_after));
  }
  return incident;
}

}  // namespace hangdog::wording
