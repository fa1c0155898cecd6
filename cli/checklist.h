#ifndef HANGDOG_CLI_CHECKLIST_H_
#define HANGDOG_CLI_CHECKLIST_H_

#include <string>
#include <vector>

#include "client/doctor/doctor.h"

namespace hangdog::cli {

// What `hangdog doctor` prints: the launch, each check with its mends, and the verdict.
std::string ChecklistText(const doctor::Checklist& checklist);

// What `hangdog doctor --self-test` prints once it is over.
std::string SelfTestText(const std::vector<doctor::Check>& checks);

}  // namespace hangdog::cli

#endif  // HANGDOG_CLI_CHECKLIST_H_
