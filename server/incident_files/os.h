// What reports need of each operating system.
#ifndef HANGDOG_SERVER_INCIDENT_FILES_OS_H_
#define HANGDOG_SERVER_INCIDENT_FILES_OS_H_

#include <ctime>
#include <filesystem>
#include <string_view>
#include <system_error>

namespace hangdog::render {

// Each makes something new, and fails with file_exists if the name is taken. No other user can open
// it, but on Linux the owner of the folder that it is in can: that is who mounted the folder into a
// container.
std::error_code MakePrivateFile(const std::filesystem::path& path, std::string_view content);
std::error_code MakePrivateFolder(const std::filesystem::path& path);

// Abseil knows the local time zone only where there is an /etc/localtime.
std::tm LocalTime(std::time_t time);

}  // namespace hangdog::render

#endif  // HANGDOG_SERVER_INCIDENT_FILES_OS_H_
