#ifndef HANGDOG_CLIENT_DOCTOR_TORCH_SURVEY_H_
#define HANGDOG_CLIENT_DOCTOR_TORCH_SURVEY_H_

#include <optional>
#include <string>

#include "client/doctor/facts.h"

namespace hangdog::doctor {

// Has `python`, or else the one on PATH, import torch. That takes seconds, and at most minutes.
TorchFacts SurveyTorch(const std::optional<std::string>& python);

}  // namespace hangdog::doctor

#endif  // HANGDOG_CLIENT_DOCTOR_TORCH_SURVEY_H_
