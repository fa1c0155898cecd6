#include "client/discovery/discovery_file.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/platform/files.h"
#include "client/platform/system.h"
#include "client/supervisor/run_folder.h"
#include "common/os/private_files.h"

namespace hangdog::discovery {
namespace {

namespace fs = std::filesystem;
using platform::OwnedFolder;

constexpr char kPrefix[] = "view-";
// Fields that each end in a null, since a path may hold anything else.
constexpr char kFile[] = "directions";
constexpr size_t kFields = 7;

// A socket's path is short, and gRPC reads it as part of a URI.
bool CanBeSocket(const std::string& path) {
  constexpr size_t kMaxLength = 100;
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '/' || c == '-' || c == '_' || c == '.';
  };
  return !platform::kWindows && path.size() <= kMaxLength && std::ranges::all_of(path, is_plain);
}

std::vector<fs::path> FoldersIn(const fs::path& parent, const std::string& prefix) {
  std::vector<fs::path> folders;
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; entry != end; entry.increment(error)) {
    if (entry->path().filename().string().starts_with(prefix)) folders.push_back(entry->path());
  }
  return folders;
}

std::optional<JobLocation> Read(const fs::path& folder) {
  // Another user's file could have this one's files sent to them as a token.
  if (!os::IsOwnFolder(folder.parent_path()) || !OwnedFolder::OwnerOf(folder)) {
    return std::nullopt;
  }
  const std::vector<std::string> fields =
      absl::StrSplit(platform::ReadFile(folder / kFile).value_or(""), '\0');
  JobLocation location;
  if (fields.size() <= kFields || !absl::SimpleAtoi(fields[0], &location.run_pid)) {
    return std::nullopt;
  }
  location.job = fields[1];
  location.endpoint = {fields[2], {fields[3], fields[4], fields[5], fields[6]}};
  return location;
}

absl::StatusOr<rpc::Endpoint> ListenIn(const fs::path& folder, const Listen& listen) {
  if (const std::string socket = (folder / "socket").string(); CanBeSocket(socket)) {
    if (const auto port = listen("unix:" + socket, ""); !port.ok()) return port.status();
    return rpc::Endpoint{"unix:" + socket};
  }
  const absl::StatusOr<std::string> token = rpc::NewToken();
  if (!token.ok()) return token.status();
  const fs::path file = folder / "token";
  if (absl::Status status = platform::CreatePrivateFile(file, *token); !status.ok()) return status;
  const absl::StatusOr<int> port = listen("127.0.0.1:0", *token);
  if (!port.ok()) return port.status();
  return rpc::Endpoint{absl::StrCat("127.0.0.1:", *port), {.token = file.string()}};
}

}  // namespace

absl::StatusOr<std::unique_ptr<OwnedFolder>> WriteDiscoveryFile(const fs::path& run_dir,
                                                                const JobLocation& location,
                                                                const Listen& listen) {
  absl::StatusOr<std::unique_ptr<OwnedFolder>> folder = OwnedFolder::Create(run_dir, kPrefix);
  if (!folder.ok()) return folder;
  const absl::StatusOr<rpc::Endpoint> endpoint =
      location.endpoint.address.empty() ? ListenIn((*folder)->path(), listen) : location.endpoint;
  if (!endpoint.ok()) return endpoint.status();
  const rpc::SecretFiles files = endpoint->files.Absolute();
  std::string text;
  for (const std::string& field : {absl::StrCat(location.run_pid), location.job, endpoint->address,
                                   files.token, files.tls_ca, files.tls_cert, files.tls_key}) {
    text += field + '\0';
  }
  absl::Status written = platform::CreatePrivateFile((*folder)->path() / kFile, text);
  if (!written.ok()) return written;
  return folder;
}

std::map<platform::Pid, JobLocation> ReadDiscoveryFiles() {
  std::map<platform::Pid, JobLocation> found;
  for (const fs::path& place : supervisor::RunFolderPlaces()) {
    for (const fs::path& run_dir : FoldersIn(place, supervisor::kRunFolderPrefix)) {
      for (const fs::path& folder : FoldersIn(run_dir, kPrefix)) {
        if (const auto location = Read(folder)) found.emplace(location->run_pid, *location);
      }
    }
  }
  return found;
}

}  // namespace hangdog::discovery
