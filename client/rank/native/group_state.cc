#include "client/rank/native/group_state.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "client/rank/native/endings.h"

namespace hangdog::native {
namespace {

constexpr int kMostRanks = 1 << 24;

std::nullptr_t Refuse(const Session& session, const std::string& what, const Site& site,
                      const std::string& mend) {
  session.Note(Json().Text("notice", "the " + what + " at " + site.file + ":" +
                                         std::to_string(site.line) + " is not watched: " + mend));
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
  if (rank < 0 || rank >= size || size >= kMostRanks) {
    return Refuse(*session, "Rank", site,
                  "give the rank, counted from 0, and then the number of ranks");
  }
  if (!session->ClaimRank()) {
    return Refuse(*session, "Rank", site, "a process is one rank at a time; use a Group");
  }
  // The Python adapter has more to say of both.
  if (!os::HasPythonInterpreter()) {
    // With its rank known, a process that never comes to connect can be found and shown.
    session->Note(Json().Object("hello", Json()
                                             .Flag("native", true)
                                             .Number("parent_pid", os::ParentId())
                                             .Number("environment_rank", rank)));
    WatchEndings();
  }
  std::vector<int> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  auto world = std::make_shared<GroupState>(*session, rank, std::move(ranks), site);
  world->name_ = "0";
  world->store_ = store;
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
  group->name_ = "group " + std::string(name);
  return group;
}

int GroupState::GlobalRank(int rank) const {
  return rank >= 0 && static_cast<size_t>(rank) < ranks_.size() ? ranks_[rank] : -1;
}

void GroupState::NoteJoining(std::chrono::milliseconds timeout, const Site& site) {
  if (joining_.exchange(true)) return;
  session_.Note(Json().Object("joining", Json()
                                             .Number("rank", own_rank_)
                                             .Number("world_size", ranks_.size())
                                             .Text("store", store_)
                                             .Object("site", FrameJson(site))
                                             .Seconds("timeout_seconds", timeout)));
}

void GroupState::BeginConnecting(int thread, std::chrono::milliseconds timeout, const Site& site) {
  Json wait = Json().Number("thread", thread).Object("site", FrameJson(site));
  if (is_world() && !connected_) {
    NoteJoining(timeout, site);
    wait.Text("kind", "WAIT_KIND_JOIN");
  } else {
    // Ranks that have met can meet again, as for NCCL after gloo.
    if (!is_world()) world_->MarkConnected();
    wait.Text("kind", "WAIT_KIND_NEW_GROUP")
        .Object("request", Json()
                               .Numbers("ranks", ranks_)
                               .Object("site", FrameJson(site))
                               .Seconds("timeout_seconds", timeout));
  }
  session_.Note(Json().Object("wait_began", wait));
}

void GroupState::EndConnecting(int thread, const Json* error) {
  session_.Note(Json().Object("wait_ended",
                              Json().Number("thread", thread).Flag("failed", error != nullptr)));
  if (error == nullptr) {
    MarkConnected();
  } else if (is_world() && !connected_) {
    session_.Note(Json().Flag("join_failed", true));
    joining_ = false;
  }
}

void GroupState::MarkConnected() {
  if (connected_) return;
  const std::scoped_lock lock(connect_mutex_);
  if (connected_) return;
  Json group = Json().Text("name", name_).Text("backend", "native");
  if (is_world()) {
    NoteJoining({}, site_);
    session_.Note(Json().Flag("joined", true));
  } else {
    world_->MarkConnected();
    group.Numbers("ranks", ranks_);
  }
  group.Object("site", FrameJson(site_));
  session_.Note(Json().Object("group_made", Json().Number("id", id_).Object("group", group)));
  // Until a group has had a call, any thread might make it, so no deadlock over it is proven.
  session_.Note(Json().Object("threads", Json().Numbers("ids", os::ListThreads())));
  connected_ = true;
}

void GroupState::Close() {
  if (connected_) {
    session_.Note(is_world() ? Json().Object("left", Json())
                             : Json().Number("group_destroyed", id_));
  }
  if (is_world()) session_.ReleaseRank();
}

}  // namespace hangdog::native
