#include "server/rendezvous/meeting.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/text/words.h"

namespace hangdog::rendezvous {
namespace {

constexpr size_t kMostHostsNamed = 8;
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
  if (arrival.party() == v1::PARTY_RANKS) return absl::StrCat("world size ", arrival.max_size());
  return absl::StrCat("--nnodes=", arrival.min_size(), ":", arrival.max_size());
}

std::string HostsText(const Meeting::Guests& guests) {
  std::map<std::string, std::vector<const v1::Arrival*>> by_host;
  for (const auto& [member, guest] : guests)
    by_host[guest.arrival.host()].push_back(&guest.arrival);
  std::vector<std::string> parts;
  for (const auto& [host, arrivals] : by_host) {
    if (parts.size() == kMostHostsNamed) {
      parts.push_back(absl::StrCat("and ", by_host.size() - kMostHostsNamed, " more hosts"));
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
  const bool is_rank = arrival.has_rank() && arrival.party() == v1::PARTY_RANKS;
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

absl::Status Meeting::Admit(const std::string& client, const v1::Arrival& arrival, absl::Time now) {
  if (absl::Status status = CheckSizes(arrival, guests_.empty() ? arrival : terms());
      !status.ok()) {
    return status;
  }
  if (arrival.has_rank()) {
    if (const auto claim = claims_.find(arrival.rank()); claim != claims_.end()) {
      const v1::Arrival& holder = claim->second->arrival;
      return absl::InvalidArgumentError(absl::StrCat(
          "pid ", arrival.pid(), " on ", arrival.host(), " claims rank ", arrival.rank(),
          ", which pid ", holder.pid(), " on ", holder.host(),
          " has taken; give each process its own rank, and each training a job name of its own"));
    }
  }
  const Guest& guest = guests_[arrival.member()] = {client, arrival, ++last_turn_};
  if (arrival.has_rank()) claims_[arrival.rank()] = &guest;
  if (size() >= arrival.min_size() && !enough_since_) enough_since_ = now;
  return absl::OkStatus();
}

void Meeting::Remove(const std::string& member) {
  if (const auto guest = guests_.extract(member)) NoteDeparture(guest.mapped().arrival);
}

void Meeting::NoteDeparture(const v1::Arrival& arrival) {
  if (arrival.has_rank()) claims_.erase(arrival.rank());
  if (size() < arrival.min_size()) enough_since_.reset();
}

const Meeting::Guest* Meeting::Find(const std::string& member) const {
  const auto found = guests_.find(member);
  return found == guests_.end() ? nullptr : &found->second;
}

bool Meeting::IsDue(absl::Time now) const {
  return enough_since_ &&
         (size() >= terms().max_size() ||
          absl::ToDoubleSeconds(now - *enough_since_) >= terms().last_call_seconds());
}

std::vector<Meeting::Guest> Meeting::Seat(const std::set<std::string>& preferred) {
  std::vector<const Guest*> chosen;
  chosen.reserve(guests_.size());
  for (const auto& [member, guest] : guests_) chosen.push_back(&guest);
  if (size() > terms().max_size()) {
    std::ranges::sort(chosen, {}, [&](const Guest* guest) {
      return std::pair(!preferred.contains(guest->arrival.member()), guest->turn);
    });
    chosen.resize(terms().max_size());
  }

  std::vector<Guest> seats(chosen.size());
  std::map<std::tuple<std::string, std::string, int, int, int64_t>, Guest> unranked;
  for (const Guest* one : chosen) {
    Guest guest = std::move(guests_.extract(one->arrival.member()).mapped());
    const v1::Arrival& arrival = guest.arrival;
    NoteDeparture(arrival);
    Guest& place = arrival.has_rank() && arrival.rank() < std::ssize(seats)
                       ? seats[arrival.rank()]
                       : unranked[{SortKeyOf(arrival.host()), arrival.host(), arrival.local_index(),
                                   arrival.pid(), guest.turn}];
    place = std::move(guest);
  }
  auto next = unranked.begin();
  for (int rank = 0; rank < std::ssize(seats); ++rank) {
    if (seats[rank].turn == 0) seats[rank] = std::move(next++->second);
    seats[rank].arrival.set_rank(rank);
  }
  return seats;
}

std::string Meeting::DescribeAbsence() const {
  const int wanted = terms().min_size();
  const bool of_ranks = terms().party() == v1::PARTY_RANKS;
  std::string text = absl::StrCat(size(), " of ", wanted, of_ranks ? " ranks" : " nodes",
                                  " arrived (", HostsText(guests_), ")");
  if (!of_ranks || claims_.size() < guests_.size()) return text;
  std::vector<int> missing;
  for (int rank = 0; rank < wanted; ++rank) {
    if (!claims_.contains(rank)) missing.push_back(rank);
  }
  return absl::StrCat(RanksText(missing), missing.size() == 1 ? " is" : " are", " missing: ", text);
}

}  // namespace hangdog::rendezvous
