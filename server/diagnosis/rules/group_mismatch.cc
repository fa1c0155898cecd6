// Ranks disagree about a new_group. torch names groups by counting the calls, so a rank that skips
// one looks for every later group under the wrong name.
#include <algorithm>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "common/text/words.h"
#include "server/diagnosis/analysis/divergence.h"
#include "server/diagnosis/rules/rules.h"
#include "server/wording/wording.h"

namespace hangdog::diagnosis {
namespace {

using membership::Member;

struct Requester {
  const Member* member;
  const v1::GroupRequest* request;
};
// By the ranks that they asked for.
using Sides = std::map<std::vector<int>, std::vector<Requester>>;

// Ranks may each ask for a group of their own, so long as those do not overlap.
bool Conflict(const Sides& sides) {
  if (sides.size() < 2) return false;
  absl::flat_hash_map<int, const std::vector<int>*> wish_of;
  for (const auto& [wanted, requesters] : sides) {
    for (const Requester& requester : requesters) wish_of[requester.member->rank] = &wanted;
  }
  for (const auto& [wanted, requesters] : sides) {
    bool agreed = false;
    bool disputed = false;
    for (const int rank : wanted) {
      const auto wish = wish_of.find(rank);
      if (wish != wish_of.end()) (wish->second == &wanted ? agreed : disputed) = true;
    }
    if (agreed && disputed) return true;
  }
  return false;
}

std::string RequestText(const v1::GroupRequest& request) {
  return "new_group for " + RanksText({request.ranks().begin(), request.ranks().end()});
}

Finding Describe(int number, const Sides& by_ranks, std::string_view severity, int undecided) {
  std::vector<std::vector<Requester>> sides;
  for (const auto& [ranks, requesters] : by_ranks) sides.push_back(requesters);
  std::ranges::stable_sort(sides, {}, &std::vector<Requester>::size);
  std::vector<std::vector<int>> ranks;
  std::vector<RankRow> rows;
  for (const std::vector<Requester>& side : sides) {
    ranks.emplace_back();
    for (const auto& [member, request] : side) {
      ranks.back().push_back(member->rank);
      rows.push_back({member->rank, RequestText(*request), request->site()});
    }
  }
  const v1::GroupRequest& odd = *sides.front().front().request;
  const v1::GroupRequest& usual = *sides.back().front().request;
  Finding finding = NewFinding(kind::kMismatch, severity,
                               absl::StrCat(RanksText(ranks.front()), " called ", RequestText(odd),
                                            " where ", RanksText(ranks.back()), " called ",
                                            RequestText(usual), " (new_group #", number, ")"),
                               Minority(ranks, undecided));
  AddRows(rows, finding.incident);
  const auto& of_the_rest = sides.back().front().member->membership->requests();
  const auto is_later_twin = [&](const v1::GroupRequest& request) {
    return request.number() > number && std::ranges::equal(request.ranks(), odd.ranks());
  };
  if (std::ranges::any_of(of_the_rest, is_later_twin)) {
    finding.incident.add_evidence(absl::StrCat(Capitalized(RanksText(ranks.front())),
                                               " skipped the new_group at ",
                                               PlaceText(usual.site()), "."));
  }
  finding.incident.add_advice(
      "Every rank must call new_group for every group, in the same order and with the same ranks, "
      "even for a group that it is not in.");
  return finding;
}

bool FailedInNewGroup(const Failure& failure) {
  return failure.member->membership->broken_wait().kind() == v1::WAIT_KIND_NEW_GROUP;
}

}  // namespace

std::optional<Finding> FindGroupMismatch(const Look& look) {
  std::vector<const Waiter*> waiters;
  for (const Waiter& waiter : look.waits.waiters()) {
    if (waiter.wait->request().number() > 0) waiters.push_back(&waiter);
  }
  const auto failure = std::ranges::find_if(look.failures, FailedInNewGroup);
  const bool failed = failure != look.failures.end();
  const bool stalled = AnyHasStalled(waiters, look.options);
  const bool at_rest = !waiters.empty() && std::ranges::any_of(look.training.members, IsBlocked);
  // A large job spends minutes in new_group, and to compare all its requests is slow.
  if (!failed && !stalled && !at_rest) return std::nullopt;

  std::map<int, Sides> by_number;
  for (const Member& member : look.training.members) {
    for (const v1::GroupRequest& request : member.membership->requests()) {
      if (request.number() == 0 || request.ranks().empty()) continue;
      by_number[request.number()][{request.ranks().begin(), request.ranks().end()}].push_back(
          {&member, &request});
    }
  }
  auto first = std::ranges::find_if(by_number, [](const auto& e) { return Conflict(e.second); });
  const bool overlap = first != by_number.end();
  // Lists that do not overlap work on some versions of torch, and hang on others.
  if (!overlap && !waiters.empty() && waiters.front()->hold->needs().empty()) {
    first = by_number.find(waiters.front()->wait->request().number());
    if (first != by_number.end() && first->second.size() < 2) return std::nullopt;
  }
  if (first == by_number.end()) return std::nullopt;

  bool all_blocked = true;
  int undecided = look.training.world_size;
  for (const auto& [ranks, requesters] : first->second) {
    undecided -= static_cast<int>(requesters.size());
    for (const Requester& requester : requesters) {
      all_blocked = all_blocked && (requester.member->gone() || IsBlocked(*requester.member));
    }
  }
  const bool proof = failed || (overlap && all_blocked && !AnyTimesOut(waiters));
  if (!proof && !stalled) return std::nullopt;
  Finding finding = Describe(first->first, first->second,
                             proof ? severity::kFatal : severity::kWarning, std::max(0, undecided));
  finding.hopeless = proof;
  if (failed) {
    finding.fault = FaultOf(*failure->member);
  } else {
    RestOn(waiters, finding);
  }
  return finding;
}

}  // namespace hangdog::diagnosis
