#include "server/wording/bottleneck.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/text/format.h"
#include "common/text/layout.h"

namespace hangdog::wording {
namespace {

using bottleneck::Analysis;
using bottleneck::Profile;
using bottleneck::Shares;

constexpr double kCoreWaitOfOverload = 0.2;

std::string StepLengthText(double seconds) {
  return seconds < 1 ? absl::StrFormat("%.3g ms", 1000 * seconds) : SecondsText(seconds);
}

std::string BottleneckSummary(const Analysis& analysis) {
  if (analysis.ranks.empty()) return "too few steps were timed to tell";
  if (!analysis.has_bottleneck()) {
    std::string none = "no loader, rank or collective was found to cost " +
                       PercentText(bottleneck::kMinShare) + " of the time";
    if (analysis.mean.pause < bottleneck::kMinShare) return none;
    return absl::StrCat(none, ", but ", PercentText(analysis.mean.pause),
                        " goes to pauses between steps, as for checkpoints or evaluation");
  }
  // A GPU may have had work all the while, and a collective's share is a lower bound already.
  const bool is_bound = analysis.on_device && analysis.kind != bottleneck_kind::kCommunication;
  const std::string cost =
      absl::StrCat(is_bound ? "up to " : "", PercentText(analysis.share), " of the time goes to ");
  const std::vector<int> ranks = analysis.culprit_ranks();
  if (analysis.kind == bottleneck_kind::kDataLoading) {
    return absl::StrCat(cost, "waiting for data",
                        !ranks.empty()              ? " on " + RanksText(ranks)
                        : analysis.ranks.size() > 1 ? ", on all ranks alike"
                                                    : "");
  }
  if (analysis.kind == bottleneck_kind::kSlowRank) {
    return absl::StrCat(cost, "waiting for ", RanksText(ranks), ", whose own work takes longer");
  }
  if (analysis.kind == bottleneck_kind::kUnevenWork) {
    return cost + "waiting for the slowest rank, which is not always the same";
  }
  return cost + "moving data between the ranks";
}

void AddMeasuredReasons(const Profile& profile, v1::Bottleneck& found) {
  const v1::Contention& contention = profile.contention;
  if (contention.swapping()) {
    found.add_reasons("It is swapping. Use less memory, or give it more.");
  }
  if (contention.quota_cores() > 0) {
    found.add_reasons(absl::StrFormat(
        "A CPU quota of %.3g %s holds it up. Raise the container's, as with --cpus.",
        contention.quota_cores(), contention.quota_cores() == 1 ? "core" : "cores"));
  } else if (contention.core_wait_share() >= kCoreWaitOfOverload) {
    found.add_reasons(absl::StrCat("It may use ", CountText(contention.cores(), "core"),
                                   ", and waits for one ",
                                   PercentText(contention.core_wait_share()),
                                   " of the time. Give it more, or run less beside it."));
  }
  if (found.kind() == bottleneck_kind::kDataLoading) return;
  if (!profile.gpu_throttled_by.empty()) {
    found.add_reasons(
        absl::StrCat("Its GPU is slowed by ", ExcerptText(profile.gpu_throttled_by), "."));
  }
  if (!profile.other_pids_on_gpu.empty()) {
    found.add_reasons(absl::StrCat("Another program uses its GPU too (pid ",
                                   profile.other_pids_on_gpu.front(), ")."));
  }
}

// For when nothing that was measured explains it.
std::string UsualRemedy(const Analysis& analysis, const Profile* profile) {
  if (analysis.kind == bottleneck_kind::kDataLoading && profile != nullptr) {
    if (profile->workers == 0) return "The DataLoader has no workers. Set num_workers.";
    if (analysis.fetching < analysis.share / 2) {
      return "The DataLoader's workers are mostly idle, so the time goes to starting them or to "
             "handing batches over. Try persistent_workers=True, or larger batches.";
    }
    return absl::StrCat("The DataLoader has ", CountText(profile->workers, "worker"),
                        ". Raise num_workers, or make a sample cheaper to load.");
  }
  if (analysis.kind == bottleneck_kind::kUnevenWork) {
    return "Batches whose samples differ in length are a common cause.";
  }
  if (analysis.kind == bottleneck_kind::kCommunication) {
    return "Larger batches, or no_sync() while gradients accumulate, make for fewer collectives.";
  }
  return "";
}

std::string WithPlaceAndReason(const std::string& headline, const v1::Bottleneck& found) {
  std::vector<std::string> lines = {headline, BottleneckPlaceText(found)};
  if (!found.reasons().empty()) lines.push_back(found.reasons(0));
  std::erase(lines, "");
  for (std::string& line : lines) line = Sanitized(line);
  return absl::StrJoin(lines, "\n  ");
}

}  // namespace

v1::Bottleneck DescribeBottleneck(const Analysis& analysis, const Profile* profile) {
  v1::Bottleneck found;
  found.set_kind(std::string(analysis.kind));
  for (const int rank : analysis.culprit_ranks()) found.add_culprit_ranks(rank);
  found.set_share(Rounded(analysis.share));
  found.set_summary(BottleneckSummary(analysis));
  if (profile != nullptr) {
    for (v1::Place& place : profile->Places()) *found.add_locations() = std::move(place);
    AddMeasuredReasons(*profile, found);
  }
  const std::string remedy = found.reasons().empty() ? UsualRemedy(analysis, profile) : "";
  if (!remedy.empty()) found.add_reasons(remedy);
  return found;
}

std::vector<std::string> TimeLimits(const Analysis& analysis) {
  std::vector<std::string> limits;
  if (analysis.on_device) {
    limits.emplace_back(
        "The host runs ahead of its GPU, which may be at work while the host loads.");
  }
  if (analysis.on_device && !analysis.from_kernels) {
    limits.emplace_back(
        "Own work includes the GPU's kernels and transfers, so a slow GPU, uneven work and slow "
        "communication cannot be seen. On NCCL, --nccl-plugin shows them.");
  } else if (analysis.has_sampled_waits) {
    limits.emplace_back(
        "Some waits inside torch cannot be timed. What all ranks spend in those counts as own "
        "work.");
  }
  return limits;
}

std::string BottleneckPlaceText(const v1::Bottleneck& bottleneck) {
  if (bottleneck.locations().empty()) return "";
  v1::Frame frame;
  frame.set_file(bottleneck.locations(0).file());
  frame.set_line(bottleneck.locations(0).line());
  frame.set_function(bottleneck.locations(0).function());
  return "at " + PlaceText(frame);
}

std::string BottleneckNotice(const v1::Bottleneck& bottleneck) {
  return WithPlaceAndReason("slow: " + bottleneck.summary(), bottleneck);
}

std::string SlowdownNotice(const Analysis& best, const Analysis& now, const v1::Bottleneck& found) {
  const std::string change =
      absl::StrCat("slower: a step now takes ", StepLengthText(now.step_seconds), ", and took ",
                   StepLengthText(best.step_seconds), " earlier");
  if (now.has_bottleneck()) return WithPlaceAndReason(change + "; " + found.summary(), found);
  constexpr std::array<std::pair<double Shares::*, const char*>, 4> kParts = {
      {{&Shares::work, "the ranks' own work"},
       {&Shares::loading, "waiting for data"},
       {&Shares::waiting, "waiting for other ranks"},
       {&Shares::transfer, "moving data between the ranks"}}};
  const auto grown = std::ranges::max(kParts, {}, [&](const auto& part) {
    return (now.mean.*part.first * now.step_seconds) - (best.mean.*part.first * best.step_seconds);
  });
  return WithPlaceAndReason(absl::StrCat(change, "; most of that is in ", grown.second), found);
}

}  // namespace hangdog::wording
