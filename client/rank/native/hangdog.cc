#include "hangdog/hangdog.h"

#include <algorithm>
#include <limits>
#include <typeinfo>
#include <utility>

#include "client/rank/native/group_state.h"

namespace hangdog {
namespace {

using native::GroupState;
using native::Session;
namespace os = native::os;

// A destructor can tell that an exception is on its way, but not which.
constexpr std::string_view kUnseenType = "an exception";
constexpr std::string_view kUnseenMessage = "hangdog cannot read it unless it is passed to Fail";

// The public header stands alone, so it repeats the numbers.
static_assert(Operation::kOther == Operation{operation::kUnspecified});
static_assert(Operation::kAllReduce == Operation{operation::kAllReduce});
static_assert(Operation::kBroadcast == Operation{operation::kBroadcast});
static_assert(Operation::kReduce == Operation{operation::kReduce});
static_assert(Operation::kAllGather == Operation{operation::kAllGather});
static_assert(Operation::kGather == Operation{operation::kGather});
static_assert(Operation::kScatter == Operation{operation::kScatter});
static_assert(Operation::kReduceScatter == Operation{operation::kReduceScatter});
static_assert(Operation::kAllToAll == Operation{operation::kAllToAll});
static_assert(Operation::kBarrier == Operation{operation::kBarrier});
static_assert(Operation::kSend == Operation{operation::kSend});
static_assert(Operation::kRecv == Operation{operation::kRecv});

bool IsMessage(Operation operation) {
  return operation == Operation::kSend || operation == Operation::kRecv;
}

}  // namespace

Group::Group(std::shared_ptr<GroupState> state) : state_(std::move(state)) {}

Group::Group(Rank& rank, std::string_view name, const std::vector<int>& ranks, Site site)
    : Group(GroupState::ForSubgroup(rank.state_, name, ranks, site)) {}

Group::~Group() {
  if (watched()) state_->Close();
}

void Group::MarkConnected() {
  if (watched()) state_->MarkConnected();
}

Rank::Rank(int rank, int world_size, std::string_view store, Site site)
    : Group(GroupState::ForWorld(rank, world_size, store, site)) {}

Connecting::Connecting(Group& group, std::chrono::milliseconds timeout, Site site)
    : group_(group.state_.get()), site_(site) {
  if (group_ == nullptr) return;
  thread_ = os::ThreadId();
  exceptions_ = std::uncaught_exceptions();
  group_->BeginConnecting(thread_, timeout, site);
}

Connecting::~Connecting() {
  if (group_ == nullptr) return;
  if (std::uncaught_exceptions() > exceptions_) {
    Fail(kUnseenType, kUnseenMessage);
  } else {
    group_->session().NoteSuccess();
    group_->EndConnecting(thread_, /*failed=*/false);
  }
}

void Connecting::Fail(std::string_view type, std::string_view message) {
  if (group_ == nullptr) return;
  group_->session().NoteFailure(type, message, site_);
  std::exchange(group_, nullptr)->EndConnecting(thread_, /*failed=*/true);
}

void Connecting::Fail(const std::exception& error) {
  if (group_ != nullptr) Fail(os::Demangle(typeid(error).name()), error.what());
}

Call::Call(Group& group, const Signature& signature, Site site)
    : group_(group.state_.get()), site_(site) {
  if (group_ == nullptr) return;
  group_->MarkConnected();
  Session& session = group_->session();
  id_ = session.NewCallId();
  thread_ = os::ThreadId();
  exceptions_ = std::uncaught_exceptions();

  HangdogEvent event{};
  event.type = HANGDOG_EVENT_CALL;
  event.signature.operation = static_cast<uint8_t>(signature.operation);
  event.thread = thread_;
  event.call = id_;
  event.site = session.SiteId(site);
  event.signature.peer = group_->GlobalRank(signature.peer);
  event.tag = signature.tag;
  event.group = group_->id();
  event.number = IsMessage(signature.operation) ? 0 : group_->NextNumber();
  event.signature.elements = std::max<int64_t>(signature.elements, -1);
  event.signature.dtype = session.NameId(signature.dtype);
  event.signature.reduce_op = session.NameId(signature.reduce_op);
  session.Record(event);

  event.type = HANGDOG_EVENT_WAIT;
  event.tag =
      std::clamp<int64_t>(signature.timeout.count(), 0, std::numeric_limits<int32_t>::max());
  session.Record(event);
}

Call::~Call() {
  if (group_ == nullptr) return;
  if (std::uncaught_exceptions() > exceptions_) {
    Fail(kUnseenType, kUnseenMessage);
  } else {
    group_->session().NoteSuccess();
    End(false);
  }
}

void Call::Fail(std::string_view type, std::string_view message) {
  if (group_ == nullptr) return;
  group_->session().NoteFailure(type, message, site_);
  End(true);
}

void Call::Fail(const std::exception& error) {
  if (group_ != nullptr) Fail(os::Demangle(typeid(error).name()), error.what());
}

void Call::End(bool failed) {
  const GroupState& group = *std::exchange(group_, nullptr);
  HangdogEvent event{};
  event.type = HANGDOG_EVENT_CALL_END;
  event.flags = HANGDOG_FLAG_ENDS_WAIT | (failed ? HANGDOG_FLAG_FAILED : 0);
  event.thread = thread_;
  event.call = id_;
  event.signature.peer = group.GlobalRank(source_);
  group.session().Record(event);
}

Expect::Expect(std::string_view label, std::chrono::milliseconds allowed)
    : session_(Session::Open()) {
  if (session_ != nullptr) session_->BeginExpectation(this, label, allowed);
}

Expect::~Expect() {
  if (session_ != nullptr && session_ == Session::Current()) session_->EndExpectation(this);
}

}  // namespace hangdog
