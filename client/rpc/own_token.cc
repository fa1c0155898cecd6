#include "client/rpc/own_token.h"

#include <algorithm>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/platform/files.h"
#include "client/rpc/secrets.h"
#include "common/os/private_files.h"

namespace hangdog::rpc {
namespace {

namespace fs = std::filesystem;

// A link gives the file its name, so that nobody reads half a token, and of several processes that
// make one at once the first wins.
bool FindOrMake(const fs::path& file) {
  if (os::IsPrivateFile(file)) return true;
  const absl::StatusOr<std::string> token = NewToken();
  const absl::StatusOr<std::string> suffix = RandomHex(8);
  if (!token.ok() || !suffix.ok()) return false;
  std::error_code ignored;
  if (fs::create_directories(file.parent_path(), ignored)) {
    fs::permissions(file.parent_path(), fs::perms::owner_all, ignored);
  }
  const fs::path draft = fs::path(file).concat("." + *suffix);
  if (platform::CreatePrivateFile(draft, *token + "\n").ok()) {
    // Some file systems ignore modes.
    if (os::IsPrivateFile(draft)) fs::create_hard_link(draft, file, ignored);
    fs::remove(draft, ignored);
  }
  return os::IsPrivateFile(file);
}

}  // namespace

absl::StatusOr<OwnToken> FindOrMakeOwnToken() {
  const std::vector<fs::path> places = platform::PrivateFilePlaces("token");
  const auto file = std::ranges::find_if(places, FindOrMake);
  if (file == places.end()) {
    return absl::FailedPreconditionError(
        "there is no folder in which to keep a token for this user; make one with hangdog token "
        "FILE, and give it to the coordinator and its clients as --token-file or "
        "HANGDOG_TOKEN_FILE");
  }
  const absl::StatusOr<Secrets> secrets = ReadSecrets({.token = file->string()});
  if (!secrets.ok()) {
    return absl::FailedPreconditionError(
        absl::StrCat(file->string(), " holds no token; delete it, and start hangdog serve again"));
  }
  return OwnToken{*file, secrets->token};
}

}  // namespace hangdog::rpc
