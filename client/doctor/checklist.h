// The text that `hangdog doctor` prints.
#ifndef HANGDOG_CLIENT_DOCTOR_CHECKLIST_H_
#define HANGDOG_CLIENT_DOCTOR_CHECKLIST_H_

#include <string>
#include <vector>

#include "client/doctor/doctor.h"

namespace hangdog::doctor {

// What `hangdog doctor` prints: the launch, each check with its fixes, and the verdict.
std::string ChecklistText(const Checklist& checklist);

// What `hangdog doctor --self-test` prints once it is over.
std::string SelfTestText(const std::vector<Check>& checks);

}  // namespace hangdog::doctor

#endif  // HANGDOG_CLIENT_DOCTOR_CHECKLIST_H_
