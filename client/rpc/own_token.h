// The token that a user's coordinators and clients share when none is named.
#ifndef HANGDOG_CLIENT_RPC_OWN_TOKEN_H_
#define HANGDOG_CLIENT_RPC_OWN_TOKEN_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace hangdog::rpc {

struct OwnToken {
  std::filesystem::path file;
  std::string text;
};

// Whichever process asks first makes it, so clients and coordinator may start in any order. A file
// that another user owns or can read is never used.
absl::StatusOr<OwnToken> FindOrMakeOwnToken();

}  // namespace hangdog::rpc

#endif  // HANGDOG_CLIENT_RPC_OWN_TOKEN_H_
