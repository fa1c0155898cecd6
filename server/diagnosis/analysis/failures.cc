#include "server/diagnosis/analysis/failures.h"

#include <algorithm>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace hangdog::diagnosis {
namespace {

// torch's default, in seconds.
constexpr double kNcclTimeout = 600;
// The host goes on queueing for a while, and torch ends a rank whose watchdog is stuck after 480 s.
constexpr double kShareOfTimeout = 0.75;

bool WasStartingChild(const v1::Exception& exception) {
  return std::ranges::any_of(exception.frames(), [](const v1::Frame& frame) {
    const std::string& name = frame.function();
    return absl::StrContains(frame.file(), "multiprocessing") &&
           (name == "_Popen" || name == "spawn_main");
  });
}

bool IsInterruption(const v1::Exception& exception) {
  return exception.type() == "KeyboardInterrupt" || exception.type() == "SignalException" ||
         exception.type() == "BdbQuit";
}

// torch's watchdog aborts a rank whose call on a GPU has failed or timed out, and says why only in
// the job's output. It may do that before hangdog has asked about the error. A C++ program may
// abort on an error too, but has no timeout.
void RecognizeAbort(const Training& training, const WaitGraph& waits, Failure& failure) {
  using enum signatures::Cause;
  const Member& member = *failure.member;
  const v1::Wait* wait = waits.HeldUpOnDevice(member);
  v1::GroupError error = v1::GROUP_ERROR_UNSPECIFIED;
  for (const v1::Group& group : member.membership->groups()) {
    if (error == v1::GROUP_ERROR_UNSPECIFIED && !group.destroyed()) error = group.error();
  }
  if (error == v1::GROUP_ERROR_UNSPECIFIED && wait != nullptr) {
    const auto had_ended = [&](int rank) {
      return SecondsSinceEnd(*training.Find(rank)->process) > failure.seconds_ago;
    };
    const double timeout = wait->has_timeout_seconds() ? wait->timeout_seconds() : kNcclTimeout;
    const double waited = member.membership->streams_idle_seconds() - failure.seconds_ago;
    if (!member.process->native() && waited >= kShareOfTimeout * timeout) {
      error = v1::GROUP_ERROR_TIMEOUT;
    } else if (std::ranges::any_of(waits.Analyze(member, *wait).dependency->needs(), had_ended)) {
      error = v1::GROUP_ERROR_COMMUNICATOR;
    }
  }
  if (error == v1::GROUP_ERROR_UNSPECIFIED) return;
  failure.signature =
      &SignatureOf(error == v1::GROUP_ERROR_TIMEOUT ? kCollectiveTimeout : kPeerLost);
  failure.victim = true;
  if (wait != nullptr) failure.wait = wait;
}

std::optional<Failure> FailureOf(const Member& member) {
  const v1::Process& process = *member.process;
  if (WasToldToEnd(process)) return std::nullopt;
  Failure failure{.member = &member, .process = &process, .seconds_ago = SecondsSinceEnd(process)};
  failure.wait = &member.membership->broken_wait();
  if (process.ending().has_exception()) {
    failure.exception = &process.ending().exception();
  } else if (process.ending().exit_code() != 0 && process.has_exception_in_flight()) {
    failure.exception = &process.exception_in_flight();
  } else if (process.exit().signal().empty() || process.has_told_to_end_seconds_ago()) {
    return std::nullopt;
  }
  if (failure.exception != nullptr) failure.signature = Recognize(*failure.exception);
  if (failure.signature != nullptr) {
    failure.victim = failure.signature->stage >= signatures::Stage::kWaiting;
  } else {
    const v1::Wait& broken = member.membership->broken_wait();
    // It has wrapped the error of a failed call in one of its own.
    const bool call_failed = (failure.exception != nullptr || process.native()) &&
                             broken.call().state() == v1::CALL_STATE_FAILED;
    // gloo's write to a peer that has gone raises this signal, unless the program ignores it.
    const bool write_failed =
        process.exit().signal() == "SIGPIPE" && broken.has_call() && !broken.guessed();
    failure.victim = call_failed || write_failed;
  }
  return failure;
}

}  // namespace

std::vector<Failure> ListFailures(const Training& training, const WaitGraph& waits) {
  std::vector<Failure> failures;
  for (const Member* member : training.Everyone()) {
    std::optional<Failure> failure = FailureOf(*member);
    if (!failure) continue;
    if (failure->exception == nullptr && IsAbort(member->process->exit().signal()))
      RecognizeAbort(training, waits, *failure);
    failures.push_back(*failure);
  }
  std::ranges::stable_sort(failures, std::greater(), &Failure::seconds_ago);
  return failures;
}

const signatures::Signature* Recognize(const v1::Exception& exception) {
  using enum signatures::Cause;
  if (!exception.unpicklable_path().empty()) return &SignatureOf(kUnpicklable);
  // Python 3.14's words, which without the frames could be those of any typing mistake.
  if (WasStartingChild(exception) && exception.message().starts_with("module '__main__' has no"))
    return &SignatureOf(kDefinedInNotebook);
  const auto* signature =
      signatures::Match(absl::StrCat(exception.type(), ": ", exception.message()));
  // torch.save, torch.load and deepcopy fail in the same words.
  const bool pickling = signature != nullptr && (signature->cause == kUnpicklable ||
                                                 signature->cause == kDefinedInNotebook);
  return pickling && !WasStartingChild(exception) ? nullptr : signature;
}

bool WasToldToEnd(const v1::Process& process) {
  if (IsInterruption(process.ending().exception())) return true;
  if (!process.has_told_to_end_seconds_ago()) return false;
  return !process.has_ending() ||
         process.told_to_end_seconds_ago() >= process.ending().seconds_ago();
}

bool IsAbort(std::string_view signal) {
  return signal.ends_with("SIGABRT") || signal.ends_with("(0xC0000409)") ||
         signal.ends_with("(0x40000015)") || signal.ends_with("(0xE06D7363)");
}

double SecondsSinceEnd(const v1::Process& process) {
  return std::max(process.ending().seconds_ago(), process.exit().seconds_ago());
}

std::string FaultOf(const Member& member) {
  return absl::StrCat("end of ", member.key().host, "/", member.key().id);
}

}  // namespace hangdog::diagnosis
