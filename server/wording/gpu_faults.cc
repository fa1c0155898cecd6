#include "server/wording/gpu_faults.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"

namespace hangdog::wording {
namespace {

constexpr char kDebug[] =
    "This is most often a bug in a kernel, such as an index out of range: run again with "
    "CUDA_LAUNCH_BLOCKING=1 or under compute-sanitizer to find it.";
constexpr char kRestart[] =
    "Start the job again, and have this GPU checked if the error returns on it.";
constexpr char kReset[] =
    "Reset this GPU (nvidia-smi --gpu-reset) or restart the machine before using it again, and "
    "have it checked if the error returns.";
constexpr char kReboot[] =
    "Restart the machine, and if it happens again have this GPU's power, cooling and PCIe seating "
    "checked.";
constexpr char kCheckLinks[] =
    "Look at the links with nvidia-smi nvlink --status, since the GPU or switch at the other end "
    "may be at fault, and restart the machine if one is down.";

struct XidMeaning {
  int first_xid;
  int last_xid;
  const char* text;
  const char* advice;
};

// After https://docs.nvidia.com/deploy/xid-errors/analyzing-xid-catalog.html
constexpr auto kXidMeanings = std::to_array<XidMeaning>({
    {8, 8, "it stopped processing", kRestart},
    {13, 13, "a kernel raised an exception", kDebug},
    {31, 31, "a kernel used an invalid address", kDebug},
    {32, 32, "its stream of commands was corrupted", kRestart},
    {39, 41, "a copy failed", kRestart},
    {46, 46, "it stopped processing", kReset},
    {48, 48, "its memory had an error that ECC could not correct", kReset},
    {62, 62, "an internal controller halted", kReset},
    {64, 64, "it could not retire faulty memory", kReset},
    {74, 74, "an NVLink failed", kCheckLinks},
    {79, 79, "it has fallen off the bus", kReboot},
    {94, 94, "a memory error struck one of its processes", kRestart},
    {95, 95, "a memory error struck all of its processes", kReset},
    {109, 109, "a context switch timed out", kReset},
    {119, 119, "its firmware did not answer the driver", kReset},
    {120, 120, "its firmware failed", kReset},
    {140, 140, "its memory had an error that ECC could not correct", kReset},
    {144, 150, "an NVLink had an error", kCheckLinks},
    {158, 158, "it timed out for good", kReset},
});

const XidMeaning* MeaningOfXid(int xid) {
  const auto found = std::ranges::find_if(  // NOLINT(readability-qualified-auto): not on MSVC.
      kXidMeanings,
      [&](const XidMeaning& one) { return xid >= one.first_xid && xid <= one.last_xid; });
  return found == kXidMeanings.end() ? nullptr : &*found;
}

}  // namespace

std::string GpuFaultText(const v1::GpuFault& fault) {
  if (fault.xid() == 0) return "is lost: it no longer answers the driver";
  const XidMeaning* meaning = MeaningOfXid(fault.xid());
  return absl::StrCat("reported Xid ", fault.xid(), meaning ? ": " : "",
                      meaning ? meaning->text : "");
}

std::string GpuFaultAdvice(const v1::GpuFault& fault) {
  if (fault.xid() == 0) return kReboot;
  if (const XidMeaning* meaning = MeaningOfXid(fault.xid())) return meaning->advice;
  return absl::StrCat("Read the driver's message in dmesg, and look Xid ", fault.xid(),
                      " up at https://docs.nvidia.com/deploy/xid-errors for what to do.");
}

}  // namespace hangdog::wording
