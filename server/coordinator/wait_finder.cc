#include "server/coordinator/wait_finder.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "common/base/timings.h"
#include "server/diagnosis/analysis/failures.h"
#include "server/diagnosis/analysis/steps.h"

namespace hangdog::coordinator {

using diagnosis::WaitKey;
using membership::Member;

WaitFinder::WaitFinder(const membership::Training& training) : training_(training) {
  for (const auto* members : {&training.members, &training.missing_processes}) {
    for (const Member& member : *members) members_.try_emplace(member.key(), &member);
  }
}

const Member* WaitFinder::MemberOf(const WaitKey& key) const {
  const auto found = members_.find(key.process);
  return found == members_.end() ? nullptr : found->second;
}

const v1::Wait* WaitFinder::Find(const WaitKey& key) {
  const Member* member = MemberOf(key);
  if (member == nullptr) return nullptr;
  const auto find_in = [&](const auto& waits) -> const v1::Wait* {
    const auto found = std::ranges::find(waits, key.id, &v1::Wait::id);
    return found == waits.end() ? nullptr : &*found;
  };
  if (const v1::Wait* wait = find_in(member->membership->waits())) return wait;
  const v1::Wait* of_stream = find_in(member->membership->stream_waits());
  if (of_stream == nullptr) return nullptr;
  // The host may have gone on to another line while its GPU has not.
  if (of_stream->call().state() == v1::CALL_STATE_PENDING &&
      member->membership->streams_idle_seconds() >= kTimings.settled_wait.seconds) {
    return of_stream;
  }
  if (!graph_) graph_.emplace(training_);
  const auto waiters = graph_->AllWaitersOf(member->rank);
  const auto waiter = std::ranges::find(waiters, of_stream, &diagnosis::Waiter::wait);
  if (waiter == waiters.end()) return nullptr;
  const bool holds_up = !waiter->hidden || of_stream->call().state() == v1::CALL_STATE_PENDING ||
                        !waiter->dependency->needs().empty();
  return holds_up ? of_stream : nullptr;
}

bool WaitFinder::HasNotCleared(const WaitKey& key) {
  const Member* member = MemberOf(key);
  if (member == nullptr) return false;
  const v1::Process& process = *member->process;
  if (diagnosis::IsStall(key)) {
    const bool finished = process.has_ending() && !process.ending().has_exception() &&
                          process.ending().exit_code() == 0;
    return !finished && diagnosis::StallOf(*member) == key;
  }
  const v1::Wait& broken = member->membership->broken_wait();
  // A rank that exits in good order may do so before its last call is seen to complete.
  const bool died_in_it =
      (process.ending().has_exception() || !process.exit().signal().empty()) &&
      std::ranges::count(member->membership->broken_stream_waits(), key.id, &v1::Wait::id) > 0;
  return Find(key) != nullptr || diagnosis::WasToldToEnd(process) || died_in_it ||
         (key.id == 0 ? member->alive() && process.has_ending() : broken.id() == key.id);
}

bool ShareAWait(const std::vector<WaitKey>& some, const std::vector<WaitKey>& others) {
  if (some.empty() || others.empty()) return false;
  if (some.front() == others.front()) return true;
  const absl::flat_hash_set<WaitKey> known(some.begin(), some.end());
  return std::ranges::any_of(others, [&](const WaitKey& key) { return known.contains(key); });
}

}  // namespace hangdog::coordinator
