#include "server/rendezvous/rendezvous.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "common/rpc/calls.h"
#include "common/rpc/limits.h"

namespace hangdog::rendezvous {
namespace {

constexpr size_t kMostOpenCalls = 4 * kMostRanks;
constexpr absl::Duration kKeepAnswers = absl::Minutes(1);

bool HasLaterCall(const WaitingRoom& room, const v1::CallRequest& call) {
  const auto found = room.calls().find(call.client());
  return found != room.calls().end() && found->second.call.sequence() > call.sequence();
}

}  // namespace

absl::Status Rendezvous::CheckRoom(const v1::CallRequest& call) const {
  if (keys_.waiting().calls().size() + meetings_.waiting().calls().size() >= kMostOpenCalls) {
    return absl::ResourceExhaustedError(
        absl::StrCat("a job may have ", kMostOpenCalls, " calls waiting at most"));
  }
  // Its node must hear that the job has gone on without it, however long ago.
  if (call.has_hold() && call.attempt() > 0 &&
      call.attempt() < meetings_.Latest(v1::PARTY_NODES).number()) {
    return absl::OkStatus();
  }
  const bool needs_attempt = call.attempt() != 0 || call.has_hold() || call.has_close();
  if (call.has_join() || !needs_attempt || meetings_.attempts().contains(call.attempt())) {
    return absl::OkStatus();
  }
  return absl::NotFoundError(absl::StrCat(
      "the coordinator has no attempt ", call.attempt(), " of this job: it keeps the latest ",
      kAttemptsKept, ", and loses all if it is started with another --state-dir"));
}

void Rendezvous::Handle(v1::CallRequest call, std::shared_ptr<Line> line, absl::Time now) {
  // A stream that its relay has given up may still deliver old calls.
  if (HasLaterCall(keys_.waiting(), call) || HasLaterCall(meetings_.waiting(), call)) return;
  keys_.Withdraw(call.client());
  meetings_.Withdraw(call.client());
  if (call.has_leave()) {
    left_[call.client()] = now;
    return;
  }
  left_.erase(call.client());
  if (const absl::Status status = CheckRoom(call); !status.ok()) {
    line->Send(FaultAnswer(call, status));
    return;
  }
  const absl::Time deadline = now + TimeoutOf(call);
  OpenCall open{.call = std::move(call), .line = std::move(line), .deadline = deadline};
  if (open.call.has_join()) {
    meetings_.Join(std::move(open), now);
  } else if (open.call.has_hold()) {
    meetings_.Hold(std::move(open));
  } else if (open.call.has_close()) {
    meetings_.Close(open);
  } else if (open.call.has_release()) {
    meetings_.Release(open);
  } else {
    keys_.Handle(std::move(open));
  }
}

void Rendezvous::HangUp(const Line& line, absl::Time now) {
  const auto came_by_line = [&](const OpenCall& open) { return open.line.get() == &line; };
  for (const std::string& client : keys_.waiting().Where(came_by_line)) keys_.Withdraw(client);
  for (const std::string& client : meetings_.waiting().Where(came_by_line)) {
    meetings_.Disconnect(client, now);
  }
}

void Rendezvous::Tick(absl::Time now) {
  keys_.TimeOut(now, meetings_.attempts());
  meetings_.Tick(now);
  std::erase_if(left_, [&](const auto& entry) {
    if (now - entry.second < kKeepAnswers) return false;
    // What stays behind goes with its attempt.
    archive_.Transact([&](storage::JobRecords& records) { records.RemoveAnswer(entry.first); })
        .IgnoreError();
    return true;
  });
}

}  // namespace hangdog::rendezvous
