// Finds the ranks that others wait for again and again, from samples of when each arrived.
#include <algorithm>
#include <cstdint>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <utility>

#include "server/status/parts.h"
#include "server/wording/phrases.h"

namespace hangdog::status {
namespace {

constexpr size_t kFewestSamples = 8;
constexpr size_t kFewestTimesLast = 4;
constexpr double kLeastLostShare = 0.03;
constexpr int kMostStragglers = 5;
// Less is noise. Between hosts, it is also how long a report may have been under way.
constexpr double kLeastLag = 0.002;
constexpr double kLeastLagBetweenHosts = 0.01;
// A rank that loses more than this share of what the average one does is a victim, even where it
// comes last because an earlier call held it up.
constexpr double kMostOwnLoss = 0.75;

// One collective. The lists run in step with the group's sides.
struct Meeting {
  // In seconds, from any one moment.
  std::vector<double> arrived;
  std::vector<double> waited;
  double least_lag = kLeastLag;

  // What one side lost because another came later.
  double Loss(size_t side, size_t to) const {
    const double lag = arrived[to] - arrived[side];
    return lag < least_lag ? 0 : std::min(lag, waited[side]);
  }
};

bool IsWhole(const v1::Arrivals& arrivals) {
  const int size = arrivals.numbers_size();
  return arrivals.window_seconds() > 0 && arrivals.seconds_ago_size() == size &&
         arrivals.lasted_seconds_size() == size && arrivals.waited_seconds_size() == size;
}

// Nothing unless it is in every side's sample.
std::optional<Meeting> MeetingAt(const std::vector<GroupSide>& sides, int64_t number,
                                 bool one_host) {
  Meeting meeting;
  std::vector<double> before_end;
  for (const auto& [member, group] : sides) {
    const v1::Arrivals& arrivals = group->arrivals();
    const auto found = std::ranges::lower_bound(arrivals.numbers(), number);
    if (found == arrivals.numbers().end() || *found != number) return std::nullopt;
    const auto at = static_cast<int>(found - arrivals.numbers().begin());
    meeting.arrived.push_back(
        -(arrivals.seconds_ago(at) + (one_host ? 0 : member->silent_seconds)));
    meeting.waited.push_back(arrivals.waited_seconds(at));
    if (arrivals.lasted_seconds(at) >= 0) before_end.push_back(-arrivals.lasted_seconds(at));
  }
  if (one_host) return meeting;
  // A call ends on all ranks at about the same moment, which needs no common clock.
  if (before_end.size() == sides.size()) meeting.arrived = std::move(before_end);
  meeting.least_lag = kLeastLagBetweenHosts;
  return meeting;
}

std::vector<Meeting> MeetingsOf(const std::vector<GroupSide>& sides) {
  const auto is_whole = [](const GroupSide& side) { return IsWhole(side.group->arrivals()); };
  if (sides.size() < 2 || !std::ranges::all_of(sides, is_whole)) return {};
  const bool one_host = std::ranges::all_of(
      sides, [&](const GroupSide& side) { return side.member->host == sides[0].member->host; });
  std::vector<Meeting> meetings;
  for (const int64_t number : sides[0].group->arrivals().numbers()) {
    if (auto meeting = MeetingAt(sides, number, one_host)) meetings.push_back(*std::move(meeting));
  }
  return meetings;
}

// The sides that lose clearly less time than the others do.
std::vector<size_t> Suspects(const std::vector<Meeting>& meetings) {
  std::vector<double> losses(meetings[0].arrived.size());
  for (const Meeting& meeting : meetings) {
    const size_t last = std::ranges::max_element(meeting.arrived) - meeting.arrived.begin();
    for (size_t side = 0; side < losses.size(); ++side) losses[side] += meeting.Loss(side, last);
  }
  const double mean =
      std::accumulate(losses.begin(), losses.end(), 0.0) / static_cast<double>(losses.size());
  std::vector<size_t> suspects;
  for (size_t side = 0; side < losses.size(); ++side) {
    if (losses[side] < kMostOwnLoss * mean) suspects.push_back(side);
  }
  return suspects;
}

// By side: what each of the others lost to it on average, each time that it came last.
std::map<size_t, std::vector<double>> Costs(const std::vector<Meeting>& meetings) {
  const std::vector<size_t> suspects = Suspects(meetings);
  std::map<size_t, std::vector<double>> costs;
  if (suspects.empty()) return costs;
  for (const Meeting& meeting : meetings) {
    const size_t late =
        std::ranges::max(suspects, {}, [&](size_t side) { return meeting.arrived[side]; });
    const auto [first, last] = std::ranges::minmax(meeting.arrived);
    if (last - meeting.arrived[late] > (last - first) / 4) continue;
    double cost = 0;
    for (size_t side = 0; side < meeting.arrived.size(); ++side) cost += meeting.Loss(side, late);
    if (cost > 0) costs[late].push_back(cost / static_cast<double>(meeting.arrived.size() - 1));
  }
  return costs;
}

std::optional<v1::Straggler> Judge(const GroupSide& side, std::vector<double> costs,
                                   size_t samples) {
  if (costs.size() < kFewestTimesLast) return std::nullopt;
  // One checkpoint must not stand for all the calls that were not sampled.
  std::ranges::sort(costs);
  costs.back() = costs[costs.size() - 2];
  const double total = std::accumulate(costs.begin(), costs.end(), 0.0);
  const v1::Arrivals& arrivals = side.group->arrivals();
  const double calls_a_second = static_cast<double>(arrivals.calls()) / arrivals.window_seconds();
  const double lost_share = total / static_cast<double>(samples) * calls_a_second;
  if (!(lost_share >= kLeastLostShare)) return std::nullopt;

  const auto times = static_cast<double>(costs.size());
  v1::Straggler straggler;
  straggler.set_rank(side.member->rank);
  straggler.set_host(side.member->host->host());
  straggler.set_group(wording::GroupText(*side.group));
  straggler.set_last_share(Rounded(times / static_cast<double>(samples)));
  straggler.set_lost_share(Rounded(std::min(1.0, lost_share)));
  straggler.set_late_seconds(Rounded(total / times));
  straggler.set_samples(static_cast<int>(samples));
  straggler.set_window_seconds(Rounded(arrivals.window_seconds()));
  return straggler;
}

}  // namespace

void AddStragglers(const membership::Training& training, v1::Picture& picture) {
  if (training.ambiguous) return;
  std::vector<v1::Straggler> found;
  for (const std::vector<GroupSide>& sides : SidesOfGroups(training)) {
    const std::vector<Meeting> meetings = MeetingsOf(sides);
    if (meetings.size() < kFewestSamples) continue;
    picture.set_paced(true);
    for (auto& [side, costs] : Costs(meetings)) {
      auto straggler = Judge(sides[side], std::move(costs), meetings.size());
      if (straggler) found.push_back(*std::move(straggler));
    }
  }
  std::ranges::stable_sort(found, std::ranges::greater(), &v1::Straggler::lost_share);
  std::set<int> named;
  for (v1::Straggler& straggler : found) {
    if (picture.stragglers_size() < kMostStragglers && named.insert(straggler.rank()).second) {
      *picture.add_stragglers() = std::move(straggler);
    }
  }
}

}  // namespace hangdog::status
