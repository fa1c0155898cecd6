// Finds the ranks that others wait for again and again, from samples of when each arrived.
#include <algorithm>
#include <numeric>
#include <optional>
#include <set>

#include "server/status/overview_parts.h"
#include "server/wording/phrases.h"

namespace hangdog::status {
namespace {

constexpr size_t kMinSamples = 8;
constexpr size_t kMinTimesLast = 4;
constexpr double kMinLostShare = 0.03;
constexpr int kMaxStragglers = 5;
// Less is noise. Between hosts, it is also how long a report may have been under way.
constexpr double kMinLag = 0.002;
constexpr double kMinLagBetweenHosts = 0.01;
// A rank that loses more than this share of what the average one does is a victim, even where it
// comes last because an earlier call held it up.
constexpr double kMaxOwnLoss = 0.75;

// One collective. The lists run in step with the group's members.
struct Sample {
  // In seconds, from any one moment.
  std::vector<double> arrived;
  std::vector<double> waited;
  double min_lag = kMinLag;

  // What one member lost because another came later.
  double Loss(size_t i, size_t to) const {
    const double lag = arrived[to] - arrived[i];
    return lag < min_lag ? 0 : std::min(lag, waited[i]);
  }
};

bool IsWhole(const v1::Arrivals& arrivals) {
  const int size = arrivals.numbers_size();
  return arrivals.window_seconds() > 0 && arrivals.seconds_ago_size() == size &&
         arrivals.lasted_seconds_size() == size && arrivals.waited_seconds_size() == size;
}

// Nothing unless it is in every member's sample.
std::optional<Sample> SampleAt(const GroupMembers& members, int64_t number, bool one_host) {
  Sample sample;
  std::vector<double> before_end;
  for (const auto& [member, group] : members) {
    const v1::Arrivals& arrivals = group->arrivals();
    const auto found = std::ranges::lower_bound(arrivals.numbers(), number);
    if (found == arrivals.numbers().end() || *found != number) return std::nullopt;
    const auto at = static_cast<int>(found - arrivals.numbers().begin());
    sample.arrived.push_back(-(arrivals.seconds_ago(at) + (one_host ? 0 : member->silent_seconds)));
    sample.waited.push_back(arrivals.waited_seconds(at));
    if (arrivals.lasted_seconds(at) >= 0) before_end.push_back(-arrivals.lasted_seconds(at));
  }
  if (one_host) return sample;
  // A call ends on all ranks at about the same moment, which needs no common clock.
  if (before_end.size() == members.size()) sample.arrived = std::move(before_end);
  sample.min_lag = kMinLagBetweenHosts;
  return sample;
}

std::vector<Sample> SamplesOf(const GroupMembers& members) {
  const auto is_whole = [](const GroupMember& one) { return IsWhole(one.group->arrivals()); };
  if (members.size() < 2 || !std::ranges::all_of(members, is_whole)) return {};
  const bool one_host = std::ranges::all_of(
      members, [&](const GroupMember& one) { return one.member->host == members[0].member->host; });
  std::vector<Sample> samples;
  for (const int64_t number : members[0].group->arrivals().numbers()) {
    if (auto sample = SampleAt(members, number, one_host)) samples.push_back(*std::move(sample));
  }
  return samples;
}

// The members that lose clearly less time than the others do.
std::vector<size_t> Suspects(const std::vector<Sample>& samples) {
  std::vector<double> losses(samples[0].arrived.size());
  for (const Sample& sample : samples) {
    const size_t last = std::ranges::max_element(sample.arrived) - sample.arrived.begin();
    for (size_t i = 0; i < losses.size(); ++i) losses[i] += sample.Loss(i, last);
  }
  const double mean =
      std::accumulate(losses.begin(), losses.end(), 0.0) / static_cast<double>(losses.size());
  std::vector<size_t> suspects;
  for (size_t i = 0; i < losses.size(); ++i) {
    if (losses[i] < kMaxOwnLoss * mean) suspects.push_back(i);
  }
  return suspects;
}

// By member: what each of the others lost to it on average, each time that it came last.
std::map<size_t, std::vector<double>> Costs(const std::vector<Sample>& samples) {
  const std::vector<size_t> suspects = Suspects(samples);
  std::map<size_t, std::vector<double>> costs;
  if (suspects.empty()) return costs;
  for (const Sample& sample : samples) {
    const size_t late = std::ranges::max(suspects, {}, [&](size_t i) { return sample.arrived[i]; });
    const auto [first, last] = std::ranges::minmax(sample.arrived);
    if (last - sample.arrived[late] > (last - first) / 4) continue;
    double cost = 0;
    for (size_t i = 0; i < sample.arrived.size(); ++i) cost += sample.Loss(i, late);
    if (cost > 0) costs[late].push_back(cost / static_cast<double>(sample.arrived.size() - 1));
  }
  return costs;
}

std::optional<v1::Straggler> ToStraggler(const GroupMember& one, std::vector<double> costs,
                                         size_t sample_count) {
  if (costs.size() < kMinTimesLast) return std::nullopt;
  // One checkpoint must not stand for all the calls that were not sampled.
  std::ranges::sort(costs);
  costs.back() = costs[costs.size() - 2];
  const double total = std::accumulate(costs.begin(), costs.end(), 0.0);
  const v1::Arrivals& arrivals = one.group->arrivals();
  const double calls_a_second = static_cast<double>(arrivals.calls()) / arrivals.window_seconds();
  const double lost_share = total / static_cast<double>(sample_count) * calls_a_second;
  if (!(lost_share >= kMinLostShare)) return std::nullopt;

  const auto times = static_cast<double>(costs.size());
  v1::Straggler straggler;
  straggler.set_rank(one.member->rank);
  straggler.set_host(one.member->host->host());
  straggler.set_group(wording::GroupText(*one.group));
  straggler.set_last_share(Rounded(times / static_cast<double>(sample_count)));
  straggler.set_lost_share(Rounded(std::min(1.0, lost_share)));
  straggler.set_late_seconds(Rounded(total / times));
  straggler.set_samples(static_cast<int>(sample_count));
  straggler.set_window_seconds(Rounded(arrivals.window_seconds()));
  return straggler;
}

}  // namespace

void AddStragglers(const std::vector<GroupMembers>& groups, v1::Overview& overview) {
  std::vector<v1::Straggler> found;
  for (const GroupMembers& members : groups) {
    const std::vector<Sample> samples = SamplesOf(members);
    if (samples.size() < kMinSamples) continue;
    overview.set_paced(true);
    for (auto& [i, costs] : Costs(samples)) {
      auto straggler = ToStraggler(members[i], std::move(costs), samples.size());
      if (straggler) found.push_back(*std::move(straggler));
    }
  }
  std::ranges::stable_sort(found, std::ranges::greater(), &v1::Straggler::lost_share);
  std::set<int> named;
  for (v1::Straggler& straggler : found) {
    if (overview.stragglers_size() < kMaxStragglers && named.insert(straggler.rank()).second) {
      *overview.add_stragglers() = std::move(straggler);
    }
  }
}

}  // namespace hangdog::status
