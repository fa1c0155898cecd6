// Finds out about the job's Python and torch by running inspect_torch.py in it.
#ifndef HANGDOG_CLIENT_DOCTOR_INSPECT_TORCH_H_
#define HANGDOG_CLIENT_DOCTOR_INSPECT_TORCH_H_

#include <optional>
#include <string>

#include "client/doctor/facts.h"

namespace hangdog::doctor {

// Has `python`, or else the one on PATH, import torch. That takes seconds, and at most minutes.
TorchFacts InspectTorch(const std::optional<std::string>& python);

// The hidden subcommand through which that script measures a process. Returns the exit status.
inline constexpr char kPrivateBytesCommand[] = "internal-private-bytes";
int PrintPrivateBytes(platform::Pid pid);

}  // namespace hangdog::doctor

#endif  // HANGDOG_CLIENT_DOCTOR_INSPECT_TORCH_H_
