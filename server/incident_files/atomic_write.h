// Writes a file so that a reader finds the old one or the new one, and never a part.
#ifndef HANGDOG_SERVER_INCIDENT_FILES_ATOMIC_WRITE_H_
#define HANGDOG_SERVER_INCIDENT_FILES_ATOMIC_WRITE_H_

#include <filesystem>
#include <string>
#include <system_error>

namespace hangdog::render {

// A name beside `path` that no search for incidents finds.
std::filesystem::path HiddenName(const std::filesystem::path& path);

// The file is private, as MakePrivateFile makes it. After an error it is as it was. The error is
// device_or_resource_busy if another program keeps the file open, on a system where that matters.
std::error_code WriteAtomically(const std::filesystem::path& path, const std::string& content);

}  // namespace hangdog::render

#endif  // HANGDOG_SERVER_INCIDENT_FILES_ATOMIC_WRITE_H_
