#include "server/web/page_address.h"

#include <optional>

#include "absl/strings/str_cat.h"
#include "common/rpc/address.h"

namespace hangdog::web {

absl::Status CheckPageAddress(const std::string& address, bool has_token) {
  const std::optional<HostPort> parsed = ParseHostPort(address);
  if (!parsed || !parsed->port) {
    return absl::InvalidArgumentError("--http must be HOST:PORT, such as 127.0.0.1:8080");
  }
  if (has_token || IsLoopback(parsed->host)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("other machines could open the page on ", address,
                   ", so it needs a token. Make one with: hangdog token token.txt; then add: "
                   "--token-file token.txt"));
}

}  // namespace hangdog::web
