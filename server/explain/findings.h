// What one pass over a log has found. Its size does not depend on the log's.
#ifndef HANGDOG_SERVER_EXPLAIN_FINDINGS_H_
#define HANGDOG_SERVER_EXPLAIN_FINDINGS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "hangdog/v1/incident.pb.h"
#include "server/diagnosis/signatures/signatures.h"
#include "server/explain/log_window.h"

namespace hangdog::explain {

// How often something was seen, and where.
struct Sightings {
  static constexpr size_t kMostLines = 20;

  void Add(Position position, uint64_t line) {
    if (count++ == 0) first = position;
    if (lines.size() < kMostLines && (lines.empty() || lines.back() != line)) lines.push_back(line);
  }

  uint64_t count = 0;
  Position first = 0;
  std::vector<uint64_t> lines;
};

// All that the log says of one known cause.
struct Tally {
  Sightings seen;
  // Not merely warned of, or handled.
  bool fatal = false;
  // The clause that matched first.
  std::string quote;
  std::vector<std::string> figures;
  std::vector<v1::Frame> frames;
  bool on_windows = false;
  // Who reported it.
  std::set<Label> labels;
  // Whom the message itself blames.
  std::set<int> accused;
};

// An exception that no signature knows.
struct Crash {
  Position position = 0;
  uint64_t line = 0;
  std::string type;
  std::string message;
  std::vector<v1::Frame> frames;
  // Its traceback follows the report of a DataLoader worker's exception.
  bool in_worker = false;
};

// A rank's end, as its launcher reports it.
struct Exit {
  Position position = 0;
  uint64_t line = 0;
  int rank = kNoRank;
  int64_t code = 0;
  // "SIGKILL", or empty.
  std::string signal;
};

struct Findings {
  std::map<signatures::Cause, Tally> tallies;
  // The last of each writer, since the earlier ones were handled.
  std::map<Label, Crash> crashes;
  // The first failure that the launcher saw, and the first of the others that was by a signal which
  // launchers do not send.
  std::optional<Exit> first_exit;
  std::optional<Exit> signal_exit;

  Sightings large_allocations;
  uint64_t largest_allocation = 0;
  // "Killed" or "^C", where the log has such an abrupt end.
  std::string abrupt_end;
  Sightings abrupt_ends;
  // A person, a scheduler or hangdog stopped the last run in the log.
  bool interrupted = false;
  // Where hangdog last said that it had stopped a job, or 0.
  uint64_t hangdogs_line = 0;

  bool tasks_are_ranks = false;
  uint64_t line_count = 0;
};

}  // namespace hangdog::explain

#endif  // HANGDOG_SERVER_EXPLAIN_FINDINGS_H_
