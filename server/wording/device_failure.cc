// A rank asked for a GPU that is not there, or for one that another NCCL rank has.
#include <algorithm>

#include "common/text/devices.h"
#include "server/wording/crash_report.h"
#include "server/wording/wording.h"

namespace hangdog::diagnosis {
namespace {

using signatures::Cause;

// A rank's place among those of its host.
int LocalIndex(const membership::Member& member) {
  return member.process->has_slot() ? member.process->slot().index() : std::max(0, member.rank);
}

std::vector<DeviceRequest> FailingRequests(const Failure& first, GpuDemand demand,
                                           const Look& look) {
  const v1::GpuInventory& gpus = first.exception->device().gpus();
  const int first_rank = std::max(0, first.member->rank) - LocalIndex(*first.member);
  std::vector<DeviceRequest> failing;
  bool by_index = true;
  for (const Failure& failure : look.failures) {
    if (!failure.Is(Cause::kInvalidOrdinal)) continue;
    const v1::DeviceContext& device = failure.exception->device();
    const int usual = LocalIndex(*failure.member) * demand.gpus_per_rank;
    const int ordinal = device.has_ordinal() ? device.ordinal() : usual;
    // Nothing is known of the ordinal but that it cannot have been the usual one.
    if (ordinal < gpus.visible_size()) return {};
    by_index = by_index && ordinal >= usual && ordinal < usual + demand.gpus_per_rank;
    failing.push_back({std::max(0, failure.member->rank), ordinal});
  }
  if (!by_index) return failing;
  // The ranks that have not got so far, or have not even started, would fail alike.
  failing = RequestsBeyond(gpus, demand);
  for (DeviceRequest& request : failing) request.rank += first_rank;
  return failing;
}

}  // namespace

std::optional<Finding> DescribeDeviceFailure(const Failure& first, const Look& look) {
  const v1::DeviceContext& device = first.exception->device();
  if (!GpuCountKnown(device.gpus())) return std::nullopt;
  const membership::Training& training = look.training;
  const int ranks = std::max(
      {training.launch_size, first.member->process->slot().size(), LocalIndex(*first.member) + 1});
  const GpuDemand demand{.ranks = training.solo ? 1 : ranks,
                         .gpus_per_rank = std::max(1, look.options.gpus_per_rank)};
  if (first.Is(Cause::kInvalidOrdinal)) {
    std::vector<DeviceRequest> failing = FailingRequests(first, demand, look);
    if (failing.empty()) return std::nullopt;
    Finding finding{.incident = InvalidDeviceIncident(device.gpus(), demand, std::move(failing))};
    if (training.solo) finding.incident.clear_culprit_ranks();
    return finding;
  }
  if (first.Is(Cause::kDuplicateGpu) && device.sharing_ranks_size() >= 2) {
    return Finding{.incident = SharedDeviceIncident(
                       device.gpus(), demand,
                       {device.sharing_ranks().begin(), device.sharing_ranks().end()},
                       std::nullopt)};
  }
  return std::nullopt;
}

}  // namespace hangdog::diagnosis
