// The third step of reading a log: follow its markers, and keep what they tell.
#ifndef HANGDOG_SERVER_EXPLAIN_COLLECTOR_H_
#define HANGDOG_SERVER_EXPLAIN_COLLECTOR_H_

#include <map>
#include <optional>
#include <string_view>

#include "server/explain/exit_tracker.h"

namespace hangdog::explain {

class Collector {
 public:
  // Takes the next plain text, which may end anywhere.
  void Add(std::string_view plain);
  // Call it once, after the last text.
  Evidence Finish();

 private:
  static constexpr Position kNever = -(int64_t{1} << 40);

  // An exception's name, with the traceback above it.
  struct Raised {
    Position name_end = kNever;
    Position message = kNever;
    // Where its traceback may begin; nothing if it has none.
    std::optional<Position> traceback;
    Label label;
    // A signature has matched its message, or it is of no interest.
    bool settled = true;
    bool in_worker = false;
  };

  // mp.spawn names a rank and then prints its traceback, perhaps amid those of others. The rank is
  // given to the best-ranked error that follows.
  struct SpawnReport {
    Position position;
    int rank;
    std::optional<signatures::Cause> cause;
    bool has_crash = false;
  };

  void Scan(Position until);
  void See(const Marker& marker);
  void SeeTraceback(Position position);
  void SeeSignature(const Marker& marker);
  // Starts a new raised_, unless the name is only quoted.
  bool Raise(Position name_begin, Position name_end);
  void Count(const Marker& marker, bool raised);
  void SettleRaised();
  void SettleSpawnReport();
  void DescribeCrashes();
  bool InTraceback(Position position) const;

  LogWindow log_;
  Position scanned_ = 0;
  Evidence evidence_;
  ExitTracker exits_;

  // Tracebacks that have begun and not reached their exception, and where the first and last began.
  int open_tracebacks_ = 0;
  Position first_open_ = kNever;
  Position last_open_ = kNever;
  Raised raised_;
  bool ignore_next_ = false;
  bool last_was_known_ = false;
  Position worker_report_ = kNever;
  Label worker_label_;
  std::optional<SpawnReport> spawn_report_;
  // Crashes whose message and frames are yet to be read. Most are replaced before that is needed.
  std::map<Label, Raised> undescribed_;
};

}  // namespace hangdog::explain

#endif  // HANGDOG_SERVER_EXPLAIN_COLLECTOR_H_
