// What is derived from a token, so that one file is all that hosts and coordinator need to share.
// Hosts of different releases must derive the same, so none of it may change.
#ifndef HANGDOG_COMMON_RPC_TOKEN_KEYS_H_
#define HANGDOG_COMMON_RPC_TOKEN_KEYS_H_

#include <string>

#include "absl/status/statusor.h"

namespace hangdog {

// The name in the coordinator's certificate, whatever its address.
inline constexpr char kCertificateName[] = "hangdog";

struct TokenKeys {
  // In PEM: the certificate of an authority whose key only the token's holders have.
  std::string ca_certificate;
  // Opens the page and /metrics, and tells nothing of the token.
  std::string page_key;
};

// In PEM.
struct ServerIdentity {
  std::string certificate;
  std::string key;
};

// Thread-safe. The first call for a token that `hangdog token` did not make takes about 0.1 s.
absl::StatusOr<TokenKeys> KeysOf(const std::string& token);

// A new key, with a certificate that the token's authority has signed.
absl::StatusOr<ServerIdentity> NewServerIdentity(const std::string& token);

}  // namespace hangdog

#endif  // HANGDOG_COMMON_RPC_TOKEN_KEYS_H_
