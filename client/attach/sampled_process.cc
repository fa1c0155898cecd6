#include "client/attach/sampled_process.h"

#include <algorithm>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/time/clock.h"
#include "client/attach/inference.h"
#include "client/platform/foreign.h"
#include "client/platform/system.h"
#include "common/base/timings.h"
#include "proto/util/vocabulary.h"

namespace hangdog::attach {
namespace {

// A thread that spins is read many times a second for so long, once it has seemed to stay.
constexpr absl::Duration kCloseLook = absl::Seconds(2);
// For a thread to go on from a sleep that is over.
constexpr absl::Duration kWakeUp = absl::Seconds(2);

size_t HashLines(const PythonThread& thread) {
  size_t hash = 0;
  for (const v1::Frame& frame : thread.stack.frames())
    hash = absl::HashOf(hash, frame.file(), frame.line());
  return hash;
}

size_t HashValues(const PythonThread& thread) {
  size_t hash = 0;
  for (int i = 0; i < thread.stack.frames_size(); ++i) {
    if (!thread.stack.frames(i).user_code()) continue;
    for (const stacks::Variable& variable : thread.variables[i])
      hash = absl::HashOf(hash, variable.value);
  }
  return hash;
}

absl::Time AsleepSince(Pid pid, ThreadId thread, absl::Time now) {
  return now - platform::TimeAsleep(pid, thread).value_or(absl::ZeroDuration());
}

double SecondsSince(absl::Time time, absl::Time now) {
  return std::max(0.0, absl::ToDoubleSeconds(now - time));
}

}  // namespace

SampledProcess::SampledProcess(agent::System& system, const TorchProcess& process)
    : system_(&system),
      process_(&process),
      handle_(system.OpenProcess(process.pid)),
      info_(handle_ != nullptr ? handle_->Read() : std::nullopt),
      began_(system.Now()),
      polled_at_(began_),
      seen_at_(began_),
      first_asleep_(AsleepSince(process.pid, platform::MainThread(process.pid), began_)),
      activity_(system, began_),
      saves_(system) {}

absl::Duration SampledProcess::CpuOf(ThreadId thread) const {
  return system_->ReadThreadUsage(process_->pid, thread).value_or(platform::Usage()).cpu;
}

void SampledProcess::Poll(const absl::flat_hash_set<Pid>& ranks,
                          const std::vector<platform::Connection>& connections) {
  if (info_) info_ = handle_->Read();
  if (info_ && info_->state == platform::RunState::kExited) info_.reset();
  if (!info_) return;
  const absl::Time now = polled_at_ = seen_at_ = system_->Now();
  agent::ActivityMeter::Context context = {.groups = std::max(1, process_->CountGroups()),
                                           .new_stack = std::exchange(is_somewhere_new_, false),
                                           .connections = &connections};
  // Under Wine, reading a process's memory costs it CPU time, which is no work of its own.
  const bool is_disturbed = std::exchange(was_read_, false) && platform::kWindows;
  if (is_disturbed) activity_.ForgetUsage();
  for (auto& [thread, stay] : stays_) {
    if (stay.wait) context.ignored_threads.push_back(thread);
    const absl::Duration before = std::exchange(stay.cpu, CpuOf(thread));
    if (is_disturbed) continue;
    ++stay.polls;
    stay.polls_run += stay.cpu > before ? 1 : 0;
  }
  const agent::ProcessTree tree = agent::ReadProcessTree(*system_, *info_, ranks);
  saves_.Measure(tree, {}, now);
  activity_.Measure(tree, context, saves_, now);
}

void SampledProcess::ReadStacks(bool is_rank) {
  if (!info_) return;
  const Pid pid = process_->pid;
  absl::StatusOr<std::vector<PythonThread>> threads = stacks::ReadPythonVariables(pid);
  was_read_ = true;
  status_ = threads.status();
  // What cannot be read, because it changes so fast, is no longer where it was.
  threads_ = std::move(threads).value_or(std::vector<PythonThread>());
  const absl::Time now = system_->Now();
  for (PythonThread& thread : threads_) {
    MarkUserFrames(thread);
    v1::ThreadStack& stack = thread.stack;
    if (!stack.main()) stack.set_id(platform::LocateThread(pid, stack.id()).value_or(stack.id()));
    if (const auto wait = platform::DescribeThreadWait(pid, stack.id())) {
      stack.set_waits_for(wait->what);
      stack.set_waits_for_pid(wait->pid);
    }
  }
  std::erase_if(stays_, [&](const auto& stay) {
    return std::ranges::count(threads_, stay.first, [](const auto& t) { return t.stack.id(); }) ==
           0;
  });
  for (const PythonThread& thread : threads_) {
    if (thread.stack.main() || HasUserFrame(thread) || FindFrame(thread, "/distributed_c10d.py"))
      Follow(thread, is_rank, now);
  }
  seen_at_ = system_->Now();
}

void SampledProcess::Follow(const PythonThread& thread, bool is_rank, absl::Time now) {
  const Pid pid = process_->pid;
  const ThreadId id = thread.stack.id();
  const auto [entry, is_first] = stays_.try_emplace(id);
  Stay& stay = entry->second;
  const size_t lines = HashLines(thread);
  const size_t values = HashValues(thread);
  // A loop that polls comes back to the same few places; real progress finds new ones.
  if (seen_.insert(absl::HashOf(lines, values)).second && !is_first && thread.stack.main())
    is_somewhere_new_ = moved_ = true;
  if (is_first || lines != stay.lines) {
    stay = {.lines = lines, .values = values, .since = AsleepSince(pid, id, now), .cpu = CpuOf(id)};
  }
  // A loop that polls sleeps for less.
  const auto left = platform::SleepLeft(pid, id);
  if (left && *left < kTimings.short_sleep && now + *left - AsleepSince(pid, id, now) > kWakeUp)
    stay.sleep_ends = now + *left + kWakeUp;
  const int polls = std::exchange(stay.polls, 0);
  const int polls_run = std::exchange(stay.polls_run, 0);
  if (!is_rank) return;
  if (!stay.has_read_native) stay.wait = InferWait(thread, process_->CountGroups() != 1);
  // A call on the CPU blocks its thread, and one on a GPU has it spin. A thread that only runs now
  // and then is making one call after another. To make a group, it does poll.
  const bool spins = polls > 0 && polls_run == polls;
  const bool makes_group = stay.wait && stay.wait->kind() != v1::WAIT_KIND_CALL;
  const bool in_backward = stay.wait && stay.wait->origin() == v1::ORIGIN_DDP_BACKWARD;
  if (std::exchange(stay.values, values) != values ||
      (polls_run > 0 && !makes_group && (!spins || in_backward))) {
    stay.since = now;
    moved_ |= stay.wait.has_value();
  } else if (polls > 0 && !makes_group) {
    LookCloser(thread, stay, spins, now);
  }
}

void SampledProcess::LookCloser(const PythonThread& thread, Stay& stay, bool spins,
                                absl::Time now) {
  const Pid pid = process_->pid;
  const ThreadId id = thread.stack.id();
  const bool may_wait = stay.sleep_ends == absl::InfinitePast() && thread.stack.waits_for().empty();
  if (!stay.wait && may_wait && !std::exchange(stay.has_read_native, true)) {
    // Windows would leave the thread suspended if this process were killed meanwhile.
    const auto native =
        platform::kWindows ? absl::UnimplementedError("") : stacks::ReadNativeStacks(pid, id);
    stay.wait = native.ok() ? InferWaitFromNative(native->front())
                            : GuessWait(thread, spins && process_->has_cuda && !thread.holds_gil);
    // That has woken it for an instant.
    absl::SleepFor(absl::Milliseconds(20));
    stay.cpu = CpuOf(id);
  }
  if (!stay.wait || !spins || now - stay.since < kCloseLook) return;
  // A healthy job on a GPU can spend nearly all its time at one line. On a busy machine a look can
  // miss the rest, so each reading takes another.
  if (thread.stack.main() && stacks::MainThreadMoves(pid, kCloseLook)) {
    stay.since = system_->Now();
    is_somewhere_new_ = moved_ = true;
    return;
  }
  if (moved_ || ++stay.still_looks < 2) return;
  // A thread that spins has no past, but autograd's has slept since the last backward pass.
  absl::Time last_backward = absl::InfinitePast();
  for (const auto& [other, name] : process_->thread_names) {
    if (name.starts_with("pt_autograd"))
      last_backward = std::max(last_backward, AsleepSince(pid, other, now));
  }
  if (last_backward != absl::InfinitePast()) stay.since = std::min(stay.since, last_backward);
}

void SampledProcess::Describe(v1::SampledProcess& sampled, bool has_peers) const {
  if (!info_) {
    sampled.set_exited(true);
    return;
  }
  // The seconds of a close look at another process tell nothing about this one.
  const absl::Time now = seen_at_;
  // The meters begin as if it had just worked.
  const auto seconds_since = [&](absl::Time time) {
    return SecondsSince(time > began_ ? time : first_asleep_, polled_at_);
  };
  v1::Activity& activity = *sampled.mutable_activity();
  activity.set_idle_seconds(seconds_since(activity_.last_work()));
  activity.set_polling_seconds(seconds_since(activity_.last_effort()));
  activity.set_network_idle_seconds(seconds_since(activity_.last_traffic()));
  activity.set_sign(activity_.sign());
  activity.set_stopped(info_->state == platform::RunState::kStopped);
  activity.set_in_debugger(info_->state == platform::RunState::kTraced);
  if (activity.stopped() || activity.in_debugger())
    activity.set_frozen_seconds(std::max(1e-3, activity.idle_seconds()));
  sampled.set_moved(moved_ || saves_.last_save() || activity_.last_traffic() > began_);

  v1::ProcessStacks& stacks = *sampled.mutable_stacks();
  stacks.set_pid(process_->pid);
  stacks.set_source(threads_.empty() ? stack_source::kNone : stack_source::kAttached);
  stacks.set_source_note(std::string(status_.message()));
  for (const PythonThread& thread : threads_) *stacks.add_threads() = thread.stack;
  if (threads_.empty()) {
    // The system may tell what it waits for even so.
    v1::ThreadStack& main = *stacks.add_threads();
    main.set_waits_for(platform::DescribeThreadWait(process_->pid, info_->main_thread)
                           .value_or(platform::ThreadWait())
                           .what);
    return;
  }
  const PythonThread& main = threads_.front();
  if (IsInDebugger(main)) activity.set_in_debugger(true);
  sampled.set_ending(HasEnded(main));
  sampled.set_resting(WaitsForPerson(main) && !has_peers);
  for (const auto& [thread, stay] : stays_) {
    if (stay.wait) {
      v1::SampledWait& wait = *sampled.add_waits() = *stay.wait;
      wait.set_thread(thread);
      wait.set_seconds(SecondsSince(stay.since, now));
    } else if (now < stay.sleep_ends && thread == main.stack.id()) {
      sampled.set_resting(true);
    }
  }
  // On a GPU, a call in a backward pass is made by autograd's thread, for the one that waits.
  const auto is_backward = [](const auto& wait) {
    return wait.origin() == v1::ORIGIN_DDP_BACKWARD;
  };
  auto& waits = *sampled.mutable_waits();
  if (process_->has_cuda && waits.size() > 1)
    waits.erase(std::ranges::remove_if(waits, is_backward).begin(), waits.end());
}

}  // namespace hangdog::attach
