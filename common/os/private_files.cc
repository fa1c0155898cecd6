#include "common/os/private_files.h"

namespace hangdog::os {

// It goes up from `path`. Joining its parts again would turn \\server\share into \server\share.
std::error_code CreatePrivateFolders(const std::filesystem::path& path, Access access) {
  std::error_code ignored;
  if (!path.has_relative_path() || is_directory(path, ignored)) return {};
  if (const std::error_code error = CreatePrivateFolders(path.parent_path(), access)) return error;
  const std::error_code error = CreatePrivateFolder(path, access);
  // Another process may have made it meanwhile.
  if (!error || is_directory(path, ignored)) return {};
  return error == std::errc::file_exists ? make_error_code(std::errc::not_a_directory) : error;
}

}  // namespace hangdog::os
