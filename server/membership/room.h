// The ranks that have been put in one training so far, and whether another fits in with them.
#ifndef HANGDOG_SERVER_MEMBERSHIP_ROOM_H_
#define HANGDOG_SERVER_MEMBERSHIP_ROOM_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/membership/training.h"

namespace hangdog::membership {

enum class Fit : uint8_t { kNone, kDuplicate, kFree };

class Room {
 public:
  // `met_seconds_ago` is since a member was first seen to have met all its peers.
  explicit Room(double met_seconds_ago = 0) : met_seconds_ago_(met_seconds_ago) {}

  void Add(Member member) { members_.push_back(std::move(member)); }
  // Takes no longer in a full room than in an empty one. There must be a member.
  Fit FitOf(const Member& newcomer);
  // By rank, less those whose places others have taken.
  std::vector<Member> TakeMembers() &&;

 private:
  // Places in `members_`.
  using Places = std::vector<size_t>;
  // What CompareStores reads of a rank on another machine.
  using StoreKind = std::tuple<std::string_view, bool, bool>;

  // Most rooms get no newcomer, so this waits for one.
  void CatchUpOnIndex();

  double met_seconds_ago_;
  std::vector<Member> members_;

  size_t indexed_ = 0;
  bool spans_hosts_ = false;
  int joined_ = 0;
  absl::flat_hash_map<int, Places> by_rank_;
  absl::flat_hash_map<std::string_view, Places> by_machine_;
  // Of each kind, the one that was there last.
  absl::flat_hash_map<StoreKind, size_t> by_store_;
};

// Whether `member` had not gone yet when `newcomer` began to join.
bool WasThereFor(const Member& member, const Member& newcomer);

}  // namespace hangdog::membership

#endif  // HANGDOG_SERVER_MEMBERSHIP_ROOM_H_
