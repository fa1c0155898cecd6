// Where another process looks for a relative path.
#ifndef HANGDOG_CLIENT_PLATFORM_WORKING_FOLDER_H_
#define HANGDOG_CLIENT_PLATFORM_WORKING_FOLDER_H_

#include <filesystem>

#include "client/platform/process.h"

namespace hangdog::platform {

// Empty if the process has gone or may not be read, and on Windows.
std::filesystem::path WorkingFolderOf(Pid pid);

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_WORKING_FOLDER_H_
