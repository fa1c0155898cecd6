#include "server/explain/exit_tracker.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "server/explain/context.h"

namespace hangdog::explain {
namespace {

// By Linux's numbers, which are the log's wherever it is read.
constexpr auto kSignals = std::to_array<std::string_view>(
    {"SIGHUP", "SIGINT", "SIGQUIT", "SIGILL", "SIGTRAP", "SIGABRT", "SIGBUS", "SIGFPE", "SIGKILL",
     "SIGUSR1", "SIGSEGV", "SIGUSR2", "SIGPIPE", "SIGALRM", "SIGTERM"});

Exit ExitAt(const LogWindow& log, const Marker& marker, int64_t rank, int64_t code) {
  Exit exit = {marker.begin, log.LineNumber(marker.begin), static_cast<int>(rank), code};
  if (code < 0) {
    exit.signal = -code <= std::ssize(kSignals) ? std::string(kSignals[-code - 1])
                                                : "signal " + std::to_string(-code);
  }
  return exit;
}

// The number after the first colon of a marker.
int64_t Field(const LogWindow& log, const Marker& marker) {
  const auto colon = static_cast<int64_t>(log.Text(marker.begin, marker.end).find(':'));
  return NumberAfter(log, marker.begin + colon + 1).value_or(0);
}

void SeeSpawnExit(const LogWindow& log, const Marker& marker, Evidence& evidence) {
  const std::optional<int64_t> rank = NumberBefore(log, marker.begin);
  if (!rank.has_value() || evidence.first_exit.has_value()) return;
  if (log.Before(marker.begin, 14).find("process") == std::string_view::npos) return;
  int64_t code = NumberAfter(log, marker.end).value_or(0);
  if (log.Before(marker.end, 3) == "SIG") {
    const auto* const name = std::ranges::find_if(kSignals, [&](std::string_view signal) {
      return log.After(marker.end - 3, std::ssize(signal)) == signal;
    });
    code = name == kSignals.end() ? 0 : kSignals.begin() - name - 1;
  }
  if (code != 0) evidence.first_exit = ExitAt(log, marker, *rank, code);
}

void SeeAbruptEnd(const LogWindow& log, const Marker& marker, Evidence& evidence) {
  if (evidence.interrupted) return;
  const bool after_allocations = evidence.abrupt_end.large_allocations.count > 0;
  const bool ends_word = log.StartsWord(marker.end) || !absl::ascii_isalnum(log.At(marker.end));
  if (marker.mark == Mark::kControlC) {
    // A notebook prints it for a process that was killed, and a terminal for a person's key.
    if (!after_allocations || !ends_word || log.At(marker.begin - 1) == '^') return;
  } else if (marker.mark == Mark::kKilled && !IsShellsKilled(log, marker.begin, marker.end)) {
    const char next = log.At(marker.end);
    const bool starts_sentence =
        absl::ascii_islower(next) || absl::ascii_isdigit(next) || next == ':';
    if (!after_allocations || starts_sentence) return;
  }
  Quote& word = evidence.abrupt_end.final_message;
  if (word.count == 0) word.text = log.Restored(marker.begin, marker.end);
  word.Add(marker.begin, log.LineNumber(marker.begin));
}

}  // namespace

void ExitTracker::SeeSummaryExit(const LogWindow& log, const Marker& marker, Evidence& evidence) {
  if (entry_rank_ == kNoRank) return;
  const Exit exit = ExitAt(log, marker, entry_rank_, Field(log, marker));
  if (in_root_cause_ && !root_cause_seen_) {
    evidence.first_exit = exit;
    root_cause_seen_ = true;
  } else if (!exit.signal.empty() && exit.signal != "SIGTERM" && exit.signal != "SIGABRT" &&
             !evidence.signal_exit.has_value()) {
    evidence.signal_exit = exit;
  }
  entry_rank_ = kNoRank;
  in_root_cause_ = false;
}

void ExitTracker::See(const LogWindow& log, const Marker& marker, Evidence& evidence) {
  AbruptEnd& signs = evidence.abrupt_end;
  // Logs are often appended to, and a notebook's cell is run again.
  constexpr int64_t kMaxShutdownLength = 64 << 10;
  if (marker.mark == Mark::kLargeAllocation || marker.begin - interruption_ > kMaxShutdownLength) {
    evidence.interrupted = false;
  }
  switch (marker.mark) {
    case Mark::kSpawnExit:
      SeeSpawnExit(log, marker, evidence);
      break;
    case Mark::kRootCause:
      in_root_cause_ = true;
      break;
    case Mark::kSummaryRank:
      entry_rank_ = static_cast<int>(NumberBefore(log, marker.begin).value_or(kNoRank));
      several_hosts_ = several_hosts_ || entry_rank_ != Field(log, marker);
      break;
    case Mark::kSummaryExit:
      SeeSummaryExit(log, marker, evidence);
      break;
    case Mark::kLocalExit:
      // It gives no global rank, so it serves only where the summary has been cut off.
      if (!evidence.first_exit.has_value()) {
        evidence.first_exit = ExitAt(log, marker, kNoRank, Field(log, marker));
      }
      break;
    case Mark::kLargeAllocation:
      signs.large_allocations.Add(marker.begin, log.LineNumber(marker.begin));
      signs.largest_allocation =
          std::max<int64_t>(signs.largest_allocation, NumberAfter(log, marker.end).value_or(0));
      break;
    case Mark::kKilled:
    case Mark::kExit137:
    case Mark::kControlC:
      SeeAbruptEnd(log, marker, evidence);
      break;
    case Mark::kInterrupted:
      if (IsInStatement(log, marker.begin)) break;
      evidence.interrupted = true;
      interruption_ = marker.begin;
      if (signs.final_message.text.starts_with('^')) signs.final_message = {};
      break;
    case Mark::kStoppedByHangdog:
      evidence.interrupted = true;
      interruption_ = marker.begin;
      evidence.hangdogs_line = log.LineNumber(marker.begin);
      break;
    default:
      break;
  }
}

}  // namespace hangdog::explain
