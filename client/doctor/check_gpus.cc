#include <utility>

#include "absl/strings/str_cat.h"
#include "client/doctor/checks.h"
#include "common/text/format.h"
#include "common/text/gpu_advice.h"
#include "proto/util/vocabulary.h"

namespace hangdog::doctor {
namespace {

// A driver that is slow, or that could not be asked, proves nothing about the launch.
Check NoAnswer(const v1::GpuInventory& gpus) {
  const bool slow = gpus.driver() == v1::DRIVER_STATE_TIMED_OUT;
  return Check::Problem(
      topic::kGpus, kind::kGpuError, /*fatal=*/false,
      slow ? "the NVIDIA driver did not answer in time"
           : "the GPUs could not be counted: " + ExcerptText(gpus.driver_error()),
      {},
      {"Run nvidia-smi. If that hangs or fails too, restart the machine.",
       slow ? "If it is only slow, run this again with a longer --gpu-timeout." : ""});
}

}  // namespace

Check CheckGpus(const Plan& plan, const v1::GpuInventory& gpus) {
  if (plan.gpus_per_rank == 0 && !plan.guessed) {
    return Check::Skipped(topic::kGpus, "none is needed");
  }
  if (auto refusal = RefuseLaunch(gpus, {plan.ranks, plan.gpus_per_rank})) {
    refusal->add_advice(
        gpus.visible().empty()
            ? "If the job needs no NVIDIA GPU, check it with --gpus-per-rank 0."
            : "If the ranks share a GPU or use none, check the job with --gpus-per-rank 0.");
    return Check::Problem(topic::kGpus, *std::move(refusal));
  }
  if (!GpuCountKnown(gpus)) return NoAnswer(gpus);
  for (int ordinal = 0; ordinal < plan.ranks * plan.gpus_per_rank; ++ordinal) {
    const v1::Gpu& gpu = gpus.visible(ordinal);
    if (gpu.used_bytes() <= gpu.total_bytes() / 2) continue;
    return Check::Problem(
        topic::kGpus, kind::kGpuOutOfMemory, /*fatal=*/false,
        absl::StrCat("other programs already use ", BytesText(gpu.used_bytes()), " of the ",
                     BytesText(gpu.total_bytes()), " of GPU ", ordinal),
        {}, {"Close the programs that nvidia-smi lists, such as an earlier run."});
  }

  Visibility visibility = ExplainVisibility(gpus);
  Check check = {.topic = topic::kGpus, .notes = std::move(visibility.evidence)};
  if (gpus.visible().empty()) {
    check.summary = "no GPU is visible, so training can use only the CPU";
    check.notes.insert(check.notes.end(), visibility.advice.begin(), visibility.advice.end());
  } else {
    check.summary =
        absl::StrCat(gpus.visible_size(), " visible, ", plan.ranks * plan.gpus_per_rank, " needed");
  }
  return check;
}

}  // namespace hangdog::doctor
