#include "server/explain/markers.h"

#include <array>
#include <utility>
#include <vector>

namespace hangdog::explain {
namespace {

using signatures::Phrase;

constexpr auto kMarks = std::to_array<std::pair<Mark, Phrase>>({
    {Mark::kTraceback, {"Traceback (most recent call last)"}},
    {Mark::kExceptionName, {"Error:"}},
    {Mark::kExceptionName, {"Exception:"}},
    {Mark::kExceptionName, {"AssertionError", ":?"}},
    {Mark::kExceptionName, {"NotImplementedError", ":?"}},
    {Mark::kExceptionName, {"StopIteration", ":?"}},
    {Mark::kExceptionName, {"queue.Empty"}},
    {Mark::kIgnoredException, {"Exception ignored"}},
    {Mark::kIgnoredException, {"--- Logging error ---"}},
    {Mark::kChained, {"During handling of the above exception"}},
    {Mark::kChained, {"The above exception was the direct cause"}},
    {Mark::kSpawnException, {"terminated with the following error"}},
    {Mark::kSpawnExit, {"terminated with signal SIG"}},
    {Mark::kSpawnExit, {"terminated with exit code"}},
    {Mark::kRootCause, {"Root Cause", R"(:|\(first)"}},
    {Mark::kSummaryRank, {"(local_rank:", R"(\d+\))"}},
    {Mark::kLocalExit, {"failed (exitcode:", R"(-?\d+\) local_rank: \d+)"}},
    {Mark::kSummaryExit, {"exitcode:", R"(-?\d+ \(pid)"}},
    {Mark::kLargeAllocation, {"tcmalloc: large alloc"}},
    {Mark::kKilled, {"Killed"}},
    {Mark::kExit137, {"exited with code 137"}},
    {Mark::kControlC, {"^C"}},
    {Mark::kControlC, {"^c"}},
    {Mark::kInterrupted, {"KeyboardInterrupt"}},
    {Mark::kInterrupted, {"death signal, shutting down"}},
    {Mark::kInterrupted, {"Gracefully stopping"}},
    {Mark::kInterrupted, {"CANCELLED AT"}},
    {Mark::kStoppedByHangdog, {"hangdog: stopped the job"}},
});

struct Table {
  std::vector<Phrase> phrases;
  std::vector<Marker> meanings;
};

Table MakeTable() {
  Table table;
  const auto add = [&](const std::vector<Phrase>& phrases, const Marker& meaning) {
    table.phrases.insert(table.phrases.end(), phrases.begin(), phrases.end());
    table.meanings.resize(table.phrases.size(), meaning);
  };
  for (const signatures::Signature& signature : signatures::AllSignatures()) {
    add(signature.phrases, {.mark = Mark::kSignature, .signature = &signature});
    add(signature.weak_phrases, {.mark = Mark::kSignature, .signature = &signature, .weak = true});
  }
  for (const auto& [mark, phrase] : kMarks) add({phrase}, {mark});
  return table;
}

}  // namespace

std::optional<Marker> FindMarker(const LogWindow& log, Position from, Position until) {
  static const auto* const kTable = new Table(MakeTable());
  static const auto* const kFinder = new signatures::PhraseFinder(kTable->phrases);
  if (from >= until) return std::nullopt;
  const auto match = kFinder->Find(log.Text(from, log.end()), 0, until - from);
  if (!match.has_value()) return std::nullopt;
  Marker marker = kTable->meanings[match->phrase];
  marker.begin = from + static_cast<Position>(match->begin);
  marker.end = from + static_cast<Position>(match->end);
  return marker;
}

}  // namespace hangdog::explain
