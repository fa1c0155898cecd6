#include "client/rank/native/group_state.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

namespace hangdog::native {
namespace {

constexpr int kMaxRanks = 1 << 24;

std::nullptr_t Refuse(const Session& session, const std::string& what, const Site& site,
                      const std::string& fix) {
  session.Note("notice", "the " + what + " at " + site.file + ":" + std::to_string(site.line) +
                             " is not watched: " + fix);
  return nullptr;
}

}  // namespace

GroupState::GroupState(Session& session, int own_rank, std::vector<int> ranks, Site site)
    : session_(session),
      id_(session.NewGroupId()),
      own_rank_(own_rank),
      ranks_(std::move(ranks)),
      site_(site) {}

std::shared_ptr<GroupState> GroupState::ForWorld(int rank, int size, std::string_view store,
                                                 Site site) {
  Session* session = Session::Open();
  if (session == nullptr) return nullptr;
  if (rank < 0 || rank >= size || size >= kMaxRanks) {
    return Refuse(*session, "Rank", site,
                  "give the rank, counted from 0, and then the number of ranks");
  }
  if (!session->ClaimRank()) {
    return Refuse(*session, "Rank", site, "a process is one rank at a time; use a Group");
  }
  // The Python adapter has more to say of both.
  if (!os::HasPythonInterpreter()) {
    // With its rank known, a process that never comes to connect can be found and shown.
    session->Note("hello",
                  {{"native", true}, {"parent_pid", os::ParentId()}, {"environment_rank", rank}});
    Session::WatchEndings();
  }
  std::vector<int> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  auto world = std::make_shared<GroupState>(*session, rank, std::move(ranks), site);
  world->name_ = "0";
  world->store_ = Truncated(store);
  return world;
}

std::shared_ptr<GroupState> GroupState::ForSubgroup(const std::shared_ptr<GroupState>& world,
                                                    std::string_view name,
                                                    const std::vector<int>& ranks, Site site) {
  if (world == nullptr) return nullptr;
  const std::set<int> members(ranks.begin(), ranks.end());
  const auto is_unknown = [&](int rank) { return world->GlobalRank(rank) < 0; };
  if (members.size() < ranks.size() || std::any_of(ranks.begin(), ranks.end(), is_unknown)) {
    return Refuse(world->session_, "Group", site,
                  "list each member once, by its rank in the whole job");
  }
  if (members.count(world->own_rank_) == 0) return nullptr;
  auto group = std::make_shared<GroupState>(world->session_, world->own_rank_, ranks, site);
  group->world_ = world;
  // No name of the user's can then be the world's.
  group->name_ = "group " + std::string(Truncated(name));
  return group;
}

int GroupState::GlobalRank(int rank) const {
  return rank >= 0 && static_cast<size_t>(rank) < ranks_.size() ? ranks_[rank] : -1;
}

void GroupState::NoteJoining(std::chrono::milliseconds timeout, const Site& site) {
  if (joining_.exchange(true)) return;
  session_.Note("joining", {{"rank", own_rank_},
                            {"world_size", ranks_.size()},
                            {"store", store_},
                            {"site", FrameJson(site)},
                            {"timeout_seconds", SecondsJson(timeout)}});
}

void GroupState::BeginConnecting(int thread, std::chrono::milliseconds timeout, const Site& site) {
  Json wait = {{"thread", thread}, {"site", FrameJson(site)}};
  if (is_world() && !connected_) {
    NoteJoining(timeout, site);
    wait["kind"] = "WAIT_KIND_JOIN";
  } else {
    // Ranks that have connected can connect again, as for NCCL after gloo.
    if (!is_world()) world_->MarkConnected();
    wait["kind"] = "WAIT_KIND_NEW_GROUP";
    wait["request"] = {
        {"ranks", ranks_}, {"site", FrameJson(site)}, {"timeout_seconds", SecondsJson(timeout)}};
  }
  session_.Note("wait_began", std::move(wait));
}

void GroupState::EndConnecting(int thread, bool failed) {
  session_.Note("wait_ended", {{"thread", thread}, {"failed", failed}});
  if (!failed) {
    MarkConnected();
  } else if (is_world() && !connected_) {
    session_.Note("join_failed", true);
    joining_ = false;
  }
}

void GroupState::MarkConnected() {
  if (connected_) return;
  const std::scoped_lock lock(connect_mutex_);
  if (connected_) return;
  Json group = {{"name", name_}, {"backend", "native"}, {"site", FrameJson(site_)}};
  if (is_world()) {
    NoteJoining({}, site_);
    session_.Note("joined", true);
  } else {
    world_->MarkConnected();
    group["ranks"] = ranks_;
  }
  session_.Note("group_made", {{"id", id_}, {"group", std::move(group)}});
  // Until a group has had a call, any thread might make it, so no deadlock over it is proven.
  session_.Note("threads", {{"ids", os::ListThreads()}});
  connected_ = true;
}

void GroupState::Close() {
  if (connected_ && is_world()) session_.Note("left", Json::object());
  if (connected_ && !is_world()) session_.Note("group_destroyed", id_);
  if (is_world()) session_.ReleaseRank();
}

}  // namespace hangdog::native
