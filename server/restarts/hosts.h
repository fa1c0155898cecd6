// The hosts of a run: which belong to it, which have fallen silent, and which wait to be let in.
#ifndef HANGDOG_SERVER_RESTARTS_HOSTS_H_
#define HANGDOG_SERVER_RESTARTS_HOSTS_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/base/timings.h"
#include "server/restarts/causes.h"

namespace hangdog::restarts {

// How long a run waits for a lost host. torchrun waits as long for its nodes.
inline constexpr double kWaitForHostSeconds = 600;

// One `hangdog run`.
struct Host {
  v1::RunHostRecord record;
  // It has yet to be let into a run.
  bool is_newcomer = false;
  // These two count only while the coordinator runs.
  double known_seconds = 0;
  double silent_seconds = 0;
  // It may have been told to start since its last report.
  bool may_have_started = false;

  const std::string& name() const { return record.name(); }
  const v1::RunState& state() const { return record.state(); }
  bool is_member() const { return !is_newcomer && !record.dismissed(); }
  // Its ranks may well be alive.
  bool lost() const { return !record.left() && silent_seconds >= kTimings.host_timeout.seconds; }
  bool present() const { return !record.left() && !lost(); }
  bool is_new() const { return state().phase() == v1::RUN_PHASE_NEW; }
  bool runs() const { return may_have_started || state().phase() == v1::RUN_PHASE_RUNNING; }
  // So has a new one that has taken the place of one whose command had finished.
  bool has_exited() const { return !runs() && (!is_new() || record.attempt() >= 0); }
  // No process of any attempt is left on it.
  bool is_clear() const { return !runs() && state().phase() != v1::RUN_PHASE_EXITED; }
};

class Hosts {
 public:
  using Predicate = absl::FunctionRef<bool(const Host&)>;

  void Restore(const v1::RunRecord& run);
  void Store(v1::RunRecord& run) const;

  void Age(double seconds);
  // Drops those that have gone, and members among them too unless `keeps_members`.
  void Prune(bool keeps_members);

  // A newcomer, if the agent is not known.
  Host& FindOrAdd(const std::string& agent, const std::string& name);
  // These give null if there is none.
  Host* Find(const std::string& agent);
  Host* FindMember(Predicate predicate);
  bool HasMember(Predicate predicate) { return FindMember(predicate) != nullptr; }
  std::vector<Host*> Members();
  // Those that are still there, in the order of their coming.
  std::vector<Host*> Newcomers();

  // Absent while the newcomer must wait. Else the lost member whose place it takes, or null.
  std::optional<Host*> FindPlace(const Host& newcomer);
  // `now` is in the run's time.
  std::optional<HostFailure> FindFailure(const v1::RunAttemptRecord& attempt, double now);

 private:
  // By agent.
  std::map<std::string, Host> hosts_;
};

}  // namespace hangdog::restarts

#endif  // HANGDOG_SERVER_RESTARTS_HOSTS_H_
