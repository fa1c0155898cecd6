#include "server/explain/incidents.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/text/words.h"
#include "proto/util/vocabulary.h"

namespace hangdog::explain {
namespace {

using signatures::Cause;

constexpr char kWatchIt[] =
    "Start the job with hangdog run -- COMMAND to learn the line where it happens.";

uint32_t Capped(uint64_t number) {
  return std::min<uint64_t>(number, std::numeric_limits<uint32_t>::max());
}

std::string Who(const Ranks& ranks, const char* unknown) {
  return ranks.empty() ? unknown : RanksText({ranks.begin(), ranks.end()});
}

Ranks RanksOf(const Exit& exit) { return exit.rank == kNoRank ? Ranks() : Ranks{exit.rank}; }

std::string HowItEnded(const Exit& exit) {
  if (!exit.signal.empty()) return "was killed by " + exit.signal;
  // Windows' status codes are known by their hexadecimal form.
  constexpr int64_t kFirstStatus = 0xC0000000;
  return exit.code >= kFirstStatus ? absl::StrFormat("exited with code 0x%X", exit.code)
                                   : absl::StrCat("exited with code ", exit.code);
}

v1::Incident LogIncident(const char* kind, const std::string& summary, const Sightings& seen,
                         const Ranks& culprits, const std::vector<v1::Frame>& frames) {
  v1::Incident incident = NewIncident(kind, severity::kFatal, summary);
  incident.set_count(Capped(seen.count));
  for (const uint64_t line : seen.lines) incident.add_log_lines(Capped(line));
  incident.mutable_culprit_ranks()->Add(culprits.begin(), culprits.end());
  incident.mutable_locations()->Add(frames.begin(), frames.end());
  return incident;
}

std::string LinesText(const Sightings& seen) {
  constexpr size_t kMostShown = 8;
  const size_t shown = std::min(seen.lines.size(), kMostShown);
  if (shown == 1) return absl::StrCat("line ", seen.lines[0]);
  const auto last = seen.lines.begin() + static_cast<ptrdiff_t>(shown) - 1;
  const std::string others = absl::StrJoin(seen.lines.begin(), last, ", ");
  return shown < seen.lines.size() ? absl::StrCat("lines ", others, ", ", *last, " and later")
                                   : absl::StrCat("lines ", others, " and ", *last);
}

}  // namespace

std::string SightingsText(const std::string& quote, const Sightings& seen) {
  const std::string times = seen.count == 1 ? "once" : absl::StrCat(seen.count, " times");
  return absl::StrCat("The log says \"", quote, "\" ", times, ", on ", LinesText(seen), ".");
}

std::string ExitText(const Exit& exit) {
  return absl::StrCat("The launcher reports that ", Who(RanksOf(exit), "a rank"), " ",
                      HowItEnded(exit), " (line ", exit.line, ").");
}

std::string CrashText(const Crash& crash) {
  return crash.message.empty() ? crash.type : absl::StrCat(crash.type, ": ", crash.message);
}

void MarkLikely(v1::Incident& incident) {
  incident.set_likely(true);
  incident.set_summary("it is likely that " + incident.summary());
}

v1::Incident KnownIncident(const signatures::Signature& signature, const Tally& tally,
                           const Ranks& ranks) {
  // Whoever notices that the ranks differ need not be the one that does.
  const bool blameless =
      signature.stage >= signatures::Stage::kWaiting || signature.cause == Cause::kSizeMismatch;
  v1::Incident incident =
      LogIncident(signature.kind, absl::StrCat(Who(ranks, "a process"), " ", signature.summary),
                  tally.seen, blameless ? tally.accused : ranks, tally.frames);
  if (!tally.fatal) incident.set_severity(severity::kWarning);
  incident.add_evidence(SightingsText(tally.quote, tally.seen));
  if (!tally.fatal) incident.add_evidence("The job went on after it.");
  if (!tally.accused.empty()) {
    incident.add_evidence(Capitalized(Who(tally.accused, "")) + " did not reach the barrier.");
  }
  if (signature.cause == Cause::kInvalidOrdinal && !ranks.empty() && *ranks.begin() > 0) {
    const int most = *ranks.begin();
    incident.add_evidence(
        absl::StrCat("If each rank takes the GPU of its own number, the job sees ",
                     most == 1 ? "only " : "at most ", most, most == 1 ? " GPU." : " GPUs."));
  }
  incident.mutable_evidence()->Add(tally.figures.begin(), tally.figures.end());
  incident.mutable_advice()->Add(signature.advice.begin(), signature.advice.end());
  return incident;
}

v1::Incident CrashIncident(const Crash& crash, const Sightings& seen, const Ranks& ranks) {
  v1::Incident incident = LogIncident(
      kind::kRankCrashed, absl::StrCat(Who(ranks, "a rank"), " crashed with ", CrashText(crash)),
      seen, ranks, crash.frames);
  incident.add_evidence(SightingsText(crash.type, seen));
  incident.add_advice(
      "Mend this error first: when one rank crashes, the others fail or wait because of it.");
  return incident;
}

v1::Incident ExitIncident(const Exit& exit) {
  v1::Incident incident =
      LogIncident(exit.signal.empty() ? kind::kRankExited : kind::kRankCrashed,
                  absl::StrCat(Who(RanksOf(exit), "a rank"), " ", HowItEnded(exit)),
                  {1, exit.position, {exit.line}}, RanksOf(exit), {});
  incident.add_evidence(ExitText(exit));
  if (exit.signal == "SIGKILL") {
    incident.add_advice(
        "The kernel sends SIGKILL when host memory runs out: look for \"Out of memory\" in dmesg, "
        "and if it is there, lower num_workers or the batch size.");
  } else if (exit.signal == "SIGTERM" || exit.signal == "SIGHUP" || exit.signal == "SIGINT") {
    incident.add_advice("A person, a scheduler or a closed terminal sends this signal.");
  } else if (exit.signal == "SIGBUS") {
    incident.add_advice(
        "A full /dev/shm is the usual cause: in Docker, use --ipc=host or --shm-size=8g.");
  } else if (exit.signal.empty()) {
    incident.add_advice("This log does not show why: read that rank's own output.");
  } else {
    incident.add_advice("This is a crash in native code, such as an extension or a driver.");
  }
  incident.add_advice(kWatchIt);
  return incident;
}

v1::Incident AbruptEndIncident(const Findings& findings, const Ranks& ranks) {
  const signatures::Signature& signature = signatures::SignatureOf(Cause::kHostOutOfMemory);
  const Sightings& large = findings.large_allocations;
  const Sightings& ends = findings.abrupt_ends;
  v1::Incident incident =
      LogIncident(signature.kind, absl::StrCat(Who(ranks, "a process"), " ", signature.summary),
                  large.count > 0 ? large : ends, ranks, {});
  MarkLikely(incident);
  if (large.count > 0) {
    incident.add_evidence(SightingsText("tcmalloc: large alloc", large));
    incident.add_evidence(
        absl::StrCat("The largest was ", BytesText(findings.largest_allocation), "."));
  }
  if (ends.count > 0) {
    incident.add_evidence(absl::StrCat("The job ends with a bare \"", findings.abrupt_end, "\" on ",
                                       LinesText(ends),
                                       ", as it does when the system kills it for its memory."));
  }
  incident.mutable_advice()->Add(signature.advice.begin(), signature.advice.end());
  return incident;
}

}  // namespace hangdog::explain
