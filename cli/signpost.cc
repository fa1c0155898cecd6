#include "cli/signpost.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/platform/files.h"
#include "client/platform/system.h"
#include "client/supervisor/run_folder.h"
#include "common/os/private_files.h"

namespace hangdog::cli {
namespace {

namespace fs = std::filesystem;
using platform::OwnedFolder;

constexpr char kPrefix[] = "view-";
// Fields that each end in a null, since a path may hold anything else.
constexpr char kFile[] = "directions";
constexpr size_t kFields = 7;

// A socket's path is short, and gRPC reads it as part of a URI.
bool CanBeSocket(const std::string& path) {
  constexpr size_t kLongest = 100;
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '/' || c == '-' || c == '_' || c == '.';
  };
  return !platform::kWindows && path.size() <= kLongest && std::ranges::all_of(path, is_plain);
}

std::vector<fs::path> FoldersIn(const fs::path& parent, const std::string& prefix) {
  std::vector<fs::path> folders;
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; entry != end; entry.increment(error)) {
    if (entry->path().filename().string().starts_with(prefix)) folders.push_back(entry->path());
  }
  return folders;
}

std::optional<Directions> Read(const fs::path& folder) {
  // Another user's directions could have this one's files sent to them as a token.
  if (!os::IsOwnFolder(folder.parent_path()) || !OwnedFolder::OwnerOf(folder)) {
    return std::nullopt;
  }
  const std::vector<std::string> fields =
      absl::StrSplit(platform::ReadFile(folder / kFile).value_or(""), '\0');
  Directions directions;
  if (fields.size() <= kFields || !absl::SimpleAtoi(fields[0], &directions.run_pid)) {
    return std::nullopt;
  }
  directions.job = fields[1];
  directions.endpoint = {fields[2], {fields[3], fields[4], fields[5], fields[6]}};
  return directions;
}

}  // namespace

absl::StatusOr<Signpost> Signpost::Dig(const fs::path& run_dir) {
  absl::StatusOr<std::unique_ptr<OwnedFolder>> folder = OwnedFolder::Create(run_dir, kPrefix);
  if (!folder.ok()) return folder.status();
  Signpost signpost;
  signpost.folder_ = *std::move(folder);
  return signpost;
}

absl::Status Signpost::Listen(jobs::Hub& hub, rpc::Endpoint& endpoint) {
  const std::string socket = (folder_->path() / "socket").string();
  rpc::ServerOptions options{.listen = "unix:" + socket};
  if (!CanBeSocket(socket)) {
    absl::StatusOr<std::string> token = rpc::NewToken();
    if (!token.ok()) return token.status();
    endpoint.files.token = (folder_->path() / "token").string();
    absl::Status written = platform::CreatePrivateFile(endpoint.files.token, *token);
    if (!written.ok()) return written;
    options = {.listen = "127.0.0.1:0", .token = *std::move(token)};
  }
  absl::StatusOr<std::unique_ptr<rpc::Server>> server = rpc::Server::Start(hub, options);
  if (!server.ok()) return server.status();
  server_ = *std::move(server);
  endpoint.address =
      options.token.empty() ? options.listen : absl::StrCat("127.0.0.1:", server_->port());
  return absl::OkStatus();
}

absl::Status Signpost::Write(const Directions& directions) const {
  const auto absolute = [](const std::string& file) {
    std::error_code ignored;
    return file.empty() ? file : fs::absolute(file, ignored).string();
  };
  const rpc::SecretFiles& files = directions.endpoint.files;
  const std::vector<std::string> fields = {
      absl::StrCat(directions.run_pid), directions.job,
      directions.endpoint.address,      absolute(files.token),
      absolute(files.tls_ca),           absolute(files.tls_cert),
      absolute(files.tls_key),          ""};
  return platform::CreatePrivateFile(folder_->path() / kFile,
                                     absl::StrJoin(fields, std::string(1, '\0')));
}

absl::StatusOr<Signpost> Signpost::To(const fs::path& run_dir, const Directions& directions) {
  absl::StatusOr<Signpost> signpost = Dig(run_dir);
  if (!signpost.ok()) return signpost;
  if (absl::Status status = signpost->Write(directions); !status.ok()) return status;
  return signpost;
}

absl::StatusOr<Signpost> Signpost::ToHub(const fs::path& run_dir, Directions directions,
                                         jobs::Hub& hub) {
  absl::StatusOr<Signpost> signpost = Dig(run_dir);
  if (!signpost.ok()) return signpost;
  directions.endpoint = {};
  if (absl::Status status = signpost->Listen(hub, directions.endpoint); !status.ok()) return status;
  if (absl::Status status = signpost->Write(directions); !status.ok()) return status;
  return signpost;
}

std::vector<Directions> ReadSignposts() {
  std::vector<Directions> found;
  std::set<platform::Pid> seen;
  for (const fs::path& place : supervisor::RunFolderPlaces()) {
    for (const fs::path& run_dir : FoldersIn(place, supervisor::kRunFolderPrefix)) {
      for (const fs::path& folder : FoldersIn(run_dir, kPrefix)) {
        std::optional<Directions> directions = Read(folder);
        if (directions && seen.insert(directions->run_pid).second)
          found.push_back(*std::move(directions));
      }
    }
  }
  std::ranges::sort(found, {}, &Directions::run_pid);
  return found;
}

}  // namespace hangdog::cli
