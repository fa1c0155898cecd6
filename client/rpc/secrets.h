// Tokens, certificates and keys, from the files in which users keep them.
#ifndef HANGDOG_CLIENT_RPC_SECRETS_H_
#define HANGDOG_CLIENT_RPC_SECRETS_H_

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"

namespace hangdog::rpc {

// Each in UTF-8; empty where there is none.
struct SecretFiles {
  std::string token;
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;

  // For a process that has another working folder.
  SecretFiles Absolute() const;

  auto operator<=>(const SecretFiles&) const = default;
};

// What those files hold.
struct Secrets {
  std::string token;
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;
};

// The error names the file and the fix, and never shows what the file holds.
absl::StatusOr<Secrets> ReadSecrets(const SecretFiles& files);

// The same, with this user's default token if `files` names none. Whichever process asks first
// makes that, so clients and coordinator may start in any order. A file that another user owns or
// can read is never used.
absl::StatusOr<Secrets> ReadSecretsOrDefaultToken(const SecretFiles& files);

// `bytes` random bytes in hexadecimal.
absl::StatusOr<std::string> RandomHex(size_t bytes);

absl::StatusOr<std::string> NewToken();

}  // namespace hangdog::rpc

#endif  // HANGDOG_CLIENT_RPC_SECRETS_H_
