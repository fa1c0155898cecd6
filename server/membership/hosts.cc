#include "server/membership/hosts.h"

#include <utility>

namespace hangdog::membership {
namespace {

template <typename Event>
void AgeEvent(Event* event, double seconds) {
  event->set_seconds_ago(event->seconds_ago() + seconds);
}

// Waits and activity stay as they were seen: nobody knows whether they have gone on.
void AgeProcess(v1::Process& process, double seconds) {
  process.set_age_seconds(process.age_seconds() + seconds);
  if (process.has_ending()) AgeEvent(process.mutable_ending(), seconds);
  if (process.has_exit()) AgeEvent(process.mutable_exit(), seconds);
  if (process.has_gpu_fault()) AgeEvent(process.mutable_gpu_fault(), seconds);
  if (process.has_hidden_exception()) AgeEvent(process.mutable_hidden_exception(), seconds);
  if (process.has_dismissed_seconds_ago()) {
    process.set_dismissed_seconds_ago(process.dismissed_seconds_ago() + seconds);
  }
  for (v1::Membership& membership : *process.mutable_memberships()) {
    membership.set_began_seconds_ago(membership.began_seconds_ago() + seconds);
    if (membership.has_left_seconds_ago()) {
      membership.set_left_seconds_ago(membership.left_seconds_ago() + seconds);
    }
  }
}

}  // namespace

void Host::AgeUntil(double time) {
  const double seconds = time - std::exchange(aged_until, time);
  if (seconds <= 0) return;
  silent_seconds += seconds;
  if (answered_seconds_ago) *answered_seconds_ago += seconds;
  for (v1::Process& process : *report->mutable_processes()) AgeProcess(process, seconds);
}

}  // namespace hangdog::membership
