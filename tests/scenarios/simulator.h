// A job that behaves as gloo ranks do, on a logical clock.
#ifndef HANGDOG_TESTS_SCENARIOS_SIMULATOR_H_
#define HANGDOG_TESTS_SCENARIOS_SIMULATOR_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "hangdog/v1/coordinator.pb.h"
#include "server/diagnosis/analysis/waits.h"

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

// The steps of each thread of each process. All are children of one torch launch.
using Program = std::vector<std::vector<std::vector<Step>>>;

class Simulator {
 public:
  explicit Simulator(const Program& program);

  void Advance(double seconds);
  // What the agent of `host` would report, where process i is on host i % hosts.
  v1::WatchRequest Report(int host, int hosts) const;
  void End(int64_t process_id);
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
  };
  struct Thread {
    const std::vector<Step>* steps = nullptr;
    size_t next = 0;
    // The step that it is in, and since when.
    const Step* step = nullptr;
    double since = 0;
    int64_t wait_id = 0;
    Call* awaited = nullptr;
    std::deque<Call*> async;

    bool done() const { return step == nullptr && next == steps->size(); }
  };
  struct Seat {
    v1::Membership membership;
    double began = 0;
    double left = 0;
  };
  struct Process {
    std::vector<Thread> threads;
    std::vector<Seat> seats;
    // The ending and the exit, with times in place of durations.
    v1::Process fate;
    bool lingers = false;
    double last_work = 0;
    double last_traffic = 0;
    std::optional<double> last_save;
    const Step* expectation = nullptr;
    double expected_since = 0;
  };

  bool Run(int index, Thread& thread);
  void Begin(int index, Thread& thread, const Step& step);
  Call& Issue(int index, const Thread& thread, const Step& step);
  bool IsStepOver(int index, const Thread& thread);
  bool Settle(Call& call);
  bool SettleRecv(Call& recv);
  void Finish(Call& call);
  void EndCode(Process& process) const;
  const Seat* Peer(const Seat& seat, int rank, int* index = nullptr) const;
  const Thread* FrozenThread(const Process& process) const;

  v1::Membership DescribeSeat(int index, size_t seat) const;
  v1::Group DescribeGroup(int index, size_t seat, const std::vector<int>& ranks) const;
  v1::Process DescribeProcess(int index) const;

  std::vector<Process> processes_;
  std::deque<Call> calls_;
  // Every group that the program uses, the world first.
  std::vector<std::vector<int>> groups_ = {{}};
  double now_ = 0;
  int64_t last_wait_id_ = 0;
  bool network_cut_ = false;
};

v1::Frame SiteAt(int line);
std::vector<int> MembersOf(const std::vector<int>& group, int world_size);
using diagnosis::IsMessage;

}  // namespace hangdog::sim

#endif  // HANGDOG_TESTS_SCENARIOS_SIMULATOR_H_
