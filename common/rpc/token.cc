#include "common/rpc/token.h"

#include <openssl/crypto.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace hangdog {
namespace {

constexpr absl::string_view kScheme = "Bearer ";

}  // namespace

std::string AuthorizationWith(const std::string& token) { return absl::StrCat(kScheme, token); }

bool CarriesToken(const std::string& authorization, const std::string& token) {
  return absl::StartsWithIgnoreCase(authorization, kScheme) &&
         authorization.size() == kScheme.size() + token.size() &&
         CRYPTO_memcmp(authorization.data() + kScheme.size(), token.data(), token.size()) == 0;
}

}  // namespace hangdog
