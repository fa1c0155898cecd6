#include "server/rendezvous/rendezvous.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "common/rpc/limits.h"

namespace hangdog::rendezvous {
namespace {

constexpr size_t kMaxPendingCalls = 4 * kMaxRanks;
constexpr absl::Duration kKeepAnswers = absl::Minutes(1);

bool HasLaterCall(const PendingCalls& calls, const v1::CallRequest& call) {
  const auto found = calls.find(call.client());
  return found != calls.end() && found->second.call.sequence() > call.sequence();
}

}  // namespace

absl::Status Rendezvous::CheckAcceptable(const v1::CallRequest& call) const {
  if (keys_.waiting().size() + attempts_.waiting().size() >= kMaxPendingCalls) {
    return absl::ResourceExhaustedError(
        absl::StrCat("a job may have ", kMaxPendingCalls, " calls waiting at most"));
  }
  // Its node must hear that the job has gone on without it, however long ago.
  if (call.has_keep_alive() && call.attempt() > 0 &&
      call.attempt() < attempts_.Latest(v1::MEMBER_KIND_NODES).number()) {
    return absl::OkStatus();
  }
  const bool needs_attempt = call.attempt() != 0 || call.has_keep_alive() || call.has_close();
  if (call.has_join() || !needs_attempt || attempts_.all().contains(call.attempt())) {
    return absl::OkStatus();
  }
  return absl::NotFoundError(absl::StrCat(
      "the coordinator has no attempt ", call.attempt(), " of this job: it keeps the latest ",
      kAttemptsKept, ", and loses all if it is started with another --state-dir"));
}

void Rendezvous::Handle(v1::CallRequest call, std::shared_ptr<Responder> responder,
                        absl::Time now) {
  // A stream that its relay has given up may still deliver old calls.
  if (HasLaterCall(keys_.waiting(), call) || HasLaterCall(attempts_.waiting(), call)) return;
  keys_.Take(call.client());
  attempts_.Take(call.client());
  if (call.has_leave()) {
    left_[call.client()] = now;
    return;
  }
  left_.erase(call.client());
  const absl::Status status = CheckAcceptable(call);
  const absl::Time deadline = now + TimeoutOf(call);
  PendingCall pending{std::move(call), std::move(responder), deadline};
  if (!status.ok()) {
    pending.Fail(status);
  } else if (pending.call.has_join()) {
    attempts_.Join(std::move(pending), now);
  } else if (pending.call.has_keep_alive()) {
    attempts_.Wait(std::move(pending));
  } else if (pending.call.has_close()) {
    attempts_.Close(pending);
  } else if (pending.call.has_release()) {
    attempts_.Release(pending);
  } else {
    keys_.Handle(std::move(pending));
  }
}

void Rendezvous::Disconnect(const Responder& responder, absl::Time now) {
  const auto is_its_call = [&](const PendingCall& pending) {
    return pending.responder.get() == &responder;
  };
  for (const std::string& client : ClientsWhere(keys_.waiting(), is_its_call)) keys_.Take(client);
  for (const std::string& client : ClientsWhere(attempts_.waiting(), is_its_call)) {
    attempts_.Disconnect(client, now);
  }
}

void Rendezvous::Tick(absl::Time now) {
  keys_.TimeOut(now, attempts_.all());
  attempts_.Tick(now);
  std::erase_if(left_, [&](const auto& entry) {
    if (now - entry.second < kKeepAnswers) return false;
    // What stays behind goes with its attempt.
    storage_.Transact([&](storage::JobRecords& records) { records.RemoveAnswer(entry.first); })
        .IgnoreError();
    return true;
  });
}

}  // namespace hangdog::rendezvous
