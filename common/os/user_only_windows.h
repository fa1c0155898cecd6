// The access list of all that hangdog keeps private on Windows.
#ifndef HANGDOG_COMMON_OS_USER_ONLY_WINDOWS_H_
#define HANGDOG_COMMON_OS_USER_ONLY_WINDOWS_H_

#include <windows.h>

#include <memory>
#include <string>

namespace hangdog::os {

// This user's security identifier, "S-1-5-21-...", or empty. It is not that of a new file's owner,
// which for an elevated program is the group of administrators.
std::string CurrentUserSid();

// Grants all rights to this user alone, on a folder's contents too, and inherits none from above.
class UserOnly {
 public:
  UserOnly();

  // If not, GetLastError says why, and `attributes` must not be used: they would restrict nothing.
  bool ok() const { return descriptor_ != nullptr; }
  SECURITY_ATTRIBUTES* attributes() { return &attributes_; }

 private:
  std::shared_ptr<void> descriptor_;
  SECURITY_ATTRIBUTES attributes_ = {.nLength = sizeof(SECURITY_ATTRIBUTES)};
};

}  // namespace hangdog::os

#endif  // HANGDOG_COMMON_OS_USER_ONLY_WINDOWS_H_
