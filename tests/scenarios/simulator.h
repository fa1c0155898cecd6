// A job that behaves as gloo ranks do, on a logical clock. Agents learn of it as of a real one:
// from its probes, and from the system.
#ifndef HANGDOG_TESTS_SCENARIOS_SIMULATOR_H_
#define HANGDOG_TESTS_SCENARIOS_SIMULATOR_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tests/scenarios/probe_writer.h"

namespace hangdog::sim {

enum class Action : uint8_t {
  kInit,
  kDestroy,
  kNewGroup,
  kCall,
  // For the thread's oldest async call.
  kWait,
  kWork,
  // Work that writes a file in bulk.
  kSave,
  kSleep,
  kDebug,
  kFreeze,
  kExpect,
  kExit,
  kRaise,
  kSignal,
  // Keeps the process from exiting once its code has ended.
  kLinger,
};

struct Step {
  Action action = Action::kCall;
  int line = 0;
  // For kCall: the operation and its arguments.
  v1::Call call;
  bool async = false;
  // The call fails if a rank that it needs has exited, and the code goes on.
  bool caught = false;
  // For kCall and kNewGroup; empty for the world.
  std::vector<int> group;
  // How long it takes; for a step that waits, the user's timeout.
  std::optional<double> seconds;
  // For kInit.
  v1::Membership membership;
  // An exception as "Type: message", or a signal's name.
  std::string text;
};

// The steps of each thread of each process. On each host, all are children of one torch launch.
using Program = std::vector<std::vector<std::vector<Step>>>;

inline constexpr agent::Pid kLauncherPid = 100;
// Process i has this pid plus i.
inline constexpr agent::Pid kFirstRankPid = 101;

class Simulator {
 public:
  // Process i runs on host i % hosts.size().
  Simulator(const Program& program, std::span<agent::FakeSystem> hosts);

  void Advance(double seconds);
  void CutNetwork() { network_cut_ = true; }

  double now() const { return now_; }
  bool IsOver() const;

 private:
  struct Call {
    int process = 0;
    std::vector<int> group;
    v1::Call call;
    size_t membership = 0;
    bool caught = false;
    // Of its CALL event.
    HangdogEvent event = {};
  };
  struct Thread {
    const std::vector<Step>* steps = nullptr;
    size_t next = 0;
    // The step that it is in, and since when.
    const Step* step = nullptr;
    double since = 0;
    Call* awaited = nullptr;
    std::deque<Call*> async;

    bool done() const { return step == nullptr && next == steps->size(); }
  };
  struct Process {
    ProbeWriter probe;
    std::vector<Thread> threads;
    std::vector<v1::Membership> memberships;
    bool code_ended = false;
    bool raised = false;
    bool lingers = false;

    bool exited() const { return probe.process().exit.has_value(); }
    int IdOf(const Thread& thread) const { return static_cast<int>(&thread - threads.data()) + 1; }
  };

  bool Run(int index, Thread& thread);
  void Begin(int index, Thread& thread, const Step& step);
  bool IsStepOver(int index, const Thread& thread);
  void EndStep(Process& process, Thread& thread);
  static void EndCode(Process& process);
  void Work(Process& process, double seconds);
  static void NoteThreads(Process& process);
  Call& Issue(int index, const Thread& thread, const Step& step);
  bool Settle(Call& call);
  bool SettleRecv(Call& recv);
  void Finish(Call& call, v1::CallState state);
  const v1::Membership* Peer(const v1::Membership& mine, int rank, int* index = nullptr) const;
  bool IsFrozen(const Process& process) const;

  std::span<agent::FakeSystem> hosts_;
  std::vector<Process> processes_;
  std::deque<Call> calls_;
  // Every group that the program uses, the world first.
  std::vector<std::vector<int>> groups_ = {{}};
  double now_ = 0;
  bool network_cut_ = false;
};

std::vector<int> MembersOf(const std::vector<int>& group, int world_size);

}  // namespace hangdog::sim

#endif  // HANGDOG_TESTS_SCENARIOS_SIMULATOR_H_
