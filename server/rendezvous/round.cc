#include "server/rendezvous/round.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/text/format.h"

namespace hangdog::rendezvous {
namespace {

constexpr size_t kMaxHostsNamed = 8;
constexpr size_t kDigitsCompared = 20;

// Puts node2 before node10.
std::string SortKeyOf(const std::string& host) {
  std::string key;
  for (auto at = host.begin(); at != host.end();) {
    const auto end = std::find_if_not(at, host.end(), absl::ascii_isdigit);
    if (end == at) {
      key += *at++;
      continue;
    }
    key.append(kDigitsCompared - std::min<size_t>(kDigitsCompared, end - at), '0').append(at, end);
    at = end;
  }
  return key;
}

std::string SizeText(const v1::Arrival& arrival) {
  if (arrival.kind() == v1::MEMBER_KIND_RANKS)
    return absl::StrCat("world size ", arrival.max_size());
  return absl::StrCat("--nnodes=", arrival.min_size(), ":", arrival.max_size());
}

std::string HostsText(const Round::Participants& participants) {
  std::map<std::string, std::vector<const v1::Arrival*>> by_host;
  for (const auto& [member, participant] : participants)
    by_host[participant.arrival.host()].push_back(&participant.arrival);
  std::vector<std::string> parts;
  for (const auto& [host, arrivals] : by_host) {
    if (parts.size() == kMaxHostsNamed) {
      parts.push_back(absl::StrCat("and ", by_host.size() - kMaxHostsNamed, " more hosts"));
      break;
    }
    std::vector<int> ranks;
    for (const v1::Arrival* arrival : arrivals) {
      if (arrival->has_rank()) ranks.push_back(arrival->rank());
    }
    const bool all_ranked = ranks.size() == arrivals.size();
    parts.push_back(
        absl::StrCat(all_ranked ? RanksText(ranks) : absl::StrCat(arrivals.size()), " on ", host));
  }
  return absl::StrJoin(parts, "; ");
}

}  // namespace

std::string NameOf(const v1::Arrival& arrival) {
  const std::string process = absl::StrCat("pid ", arrival.pid(), " on ", arrival.host());
  const bool is_rank = arrival.has_rank() && arrival.kind() == v1::MEMBER_KIND_RANKS;
  return is_rank ? absl::StrCat("rank ", arrival.rank(), " (", process, ")") : process;
}

absl::Status CheckSizes(const v1::Arrival& newcomer, const v1::Arrival& other) {
  if (newcomer.min_size() == other.min_size() && newcomer.max_size() == other.max_size()) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      NameOf(newcomer), " gave ", SizeText(newcomer), " where ", NameOf(other), " gave ",
      SizeText(other), "; give all the same size, and each training a job name of its own"));
}

absl::Status Round::Add(const std::string& client, const v1::Arrival& arrival, absl::Time now) {
  absl::Status status = participants_.empty() ? absl::OkStatus() : CheckSizes(arrival, any());
  if (!status.ok()) return status;
  if (arrival.has_rank() && claims_.contains(arrival.rank())) {
    const v1::Arrival& holder = claims_.at(arrival.rank())->arrival;
    return absl::InvalidArgumentError(absl::StrCat(
        "pid ", arrival.pid(), " on ", arrival.host(), " claims rank ", arrival.rank(),
        ", which pid ", holder.pid(), " on ", holder.host(),
        " has taken; give each process its own rank, and each training a job name of its own"));
  }
  const Participant& participant =
      participants_[arrival.member()] = {client, arrival, ++last_order_};
  if (arrival.has_rank()) claims_[arrival.rank()] = &participant;
  if (size() >= arrival.min_size() && !enough_since_) enough_since_ = now;
  return absl::OkStatus();
}

Round::Participant Round::Remove(const std::string& member) {
  Participant participant = std::move(participants_.extract(member).mapped());
  if (participant.arrival.has_rank()) claims_.erase(participant.arrival.rank());
  if (size() < participant.arrival.min_size()) enough_since_.reset();
  return participant;
}

const Round::Participant* Round::Find(const std::string& member) const {
  const auto found = participants_.find(member);
  return found == participants_.end() ? nullptr : &found->second;
}

bool Round::IsDue(absl::Time now) const {
  return enough_since_ &&
         (size() >= any().max_size() ||
          absl::ToDoubleSeconds(now - *enough_since_) >= any().last_call_seconds());
}

std::vector<Round::Participant> Round::AssignRanks(const std::set<std::string>& preferred) {
  std::vector<const Participant*> chosen;
  chosen.reserve(participants_.size());
  for (const auto& [member, participant] : participants_) chosen.push_back(&participant);
  if (size() > any().max_size()) {
    std::ranges::sort(chosen, {}, [&](const Participant* participant) {
      return std::pair(!preferred.contains(participant->arrival.member()), participant->order);
    });
    chosen.resize(any().max_size());
  }

  std::vector<Participant> slots(chosen.size());
  std::map<std::tuple<std::string, std::string, int, int, int64_t>, Participant> unranked;
  for (const Participant* one : chosen) {
    Participant participant = Remove(one->arrival.member());
    const v1::Arrival& arrival = participant.arrival;
    Participant& place = arrival.has_rank() && arrival.rank() < std::ssize(slots)
                             ? slots[arrival.rank()]
                             : unranked[{SortKeyOf(arrival.host()), arrival.host(),
                                         arrival.local_index(), arrival.pid(), participant.order}];
    place = std::move(participant);
  }
  auto next = unranked.begin();
  for (int rank = 0; rank < std::ssize(slots); ++rank) {
    if (slots[rank].order == 0) slots[rank] = std::move(next++->second);
    slots[rank].arrival.set_rank(rank);
  }
  return slots;
}

std::string Round::DescribeAbsence() const {
  const int wanted = any().min_size();
  const bool of_ranks = any().kind() == v1::MEMBER_KIND_RANKS;
  std::string text = absl::StrCat(size(), " of ", wanted, of_ranks ? " ranks" : " nodes",
                                  " arrived (", HostsText(participants_), ")");
  if (!of_ranks || claims_.size() < participants_.size()) return text;
  std::vector<int> missing;
  for (int rank = 0; rank < wanted; ++rank) {
    if (!claims_.contains(rank)) missing.push_back(rank);
  }
  return absl::StrCat(RanksText(missing), missing.size() == 1 ? " is" : " are", " missing: ", text);
}

}  // namespace hangdog::rendezvous
