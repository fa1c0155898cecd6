#include "server/http/url.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "re2/re2.h"

namespace hangdog::http {

std::optional<Url> ParseUrl(std::string_view text) {
  static const LazyRE2 kUrl = {R"((?i)http(s?)://(?:([^/?#\s]*)@)?([^/?#]+)([!"$-~]*)(?:#.*)?)"};
  std::string secure;
  std::string credentials;
  std::string authority;
  std::string target;
  if (!RE2::FullMatch(std::string(text), *kUrl, &secure, &credentials, &authority, &target)) {
    return std::nullopt;
  }
  std::optional<HostPort> address = ParseHostPort(absl::AsciiStrToLower(authority));
  if (!address || address->port == 0) return std::nullopt;
  if (!target.empty() && target[0] != '/' && target[0] != '?') return std::nullopt;
  return Url{.tls = !secure.empty(),
             .credentials = Unescaped(credentials),
             .address = *std::move(address),
             .target = target.starts_with('/') ? target : "/" + target};
}

std::string Unescaped(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '%' && at + 2 < text.size() && absl::ascii_isxdigit(text[at + 1]) &&
        absl::ascii_isxdigit(text[at + 2])) {
      plain += absl::HexStringToBytes(std::string(text.substr(at + 1, 2)));
      at += 2;
    } else {
      plain += text[at];
    }
  }
  return plain;
}

std::string QueryValue(std::string_view query, std::string_view name) {
  for (const absl::string_view field :
       absl::StrSplit(absl::string_view(query.data(), query.size()), '&')) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(field, absl::MaxSplits('=', 1));
    if (parts.first == name) return Unescaped(absl::StrReplaceAll(parts.second, {{"+", " "}}));
  }
  return "";
}

}  // namespace hangdog::http
