#include "client/rank/native/place.h"

#include <algorithm>
#include <charconv>
#include <cstdint>

#include "client/rank/native/os_relay.h"
#include "hangdog/store.h"

namespace hangdog::native {
namespace {

constexpr std::string_view kScheme = "hangdog://";
constexpr std::string_view kDefaultPort = ":29600";

[[noreturn]] void Refuse(const std::string& problem) {
  throw StoreError(StoreError::Kind::kRefused, problem);
}

std::string OrVariable(std::string given, const char* variable, const std::string& what) {
  if (given.empty()) given = os::Variable(variable);
  if (given.empty()) {
    Refuse("no " + what + " is named: write hangdog://HOST:PORT/JOB, or set " + variable);
  }
  return given;
}

template <typename Number>
bool Parse(std::string_view text, Number& number, int base) {
  const auto result = std::from_chars(text.data(), text.data() + text.size(), number, base);
  return result.ec == std::errc() && result.ptr == text.data() + text.size();
}

std::string Unescape(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    uint8_t byte = 0;
    const bool escaped =
        text[i] == '%' && i + 2 < text.size() && Parse(text.substr(i + 1, 2), byte, 16);
    plain += escaped ? static_cast<char>(byte) : text[i];
    if (escaped) i += 2;
  }
  return plain;
}

std::string WithPort(const std::string& address) {
  if (address.find('@') != std::string::npos) {
    Refuse("a coordinator's address takes no password: set HANGDOG_TOKEN_FILE");
  }
  // An IPv6 address has colons of its own, inside brackets.
  const size_t colon = address.find(':', address.front() == '[' ? address.find(']') : 0);
  if (colon == std::string::npos) return address + std::string(kDefaultPort);
  const std::string_view digits = std::string_view{address}.substr(colon + 1);
  if (uint16_t port = 0; colon == 0 || digits.empty() || !Parse(digits, port, 10) || port == 0) {
    Refuse("'" + address + "' is no coordinator's address: write HOST:PORT, as in node0:29600");
  }
  return address;
}

}  // namespace

Place ParsePlace(std::string_view url) {
  if (url.substr(0, kScheme.size()) != kScheme ||
      url.find_first_of("?#") != std::string_view::npos) {
    Refuse("'" + std::string(url) + "' does not have the form hangdog://HOST:PORT/JOB");
  }
  url.remove_prefix(kScheme.size());
  const std::string address(url.substr(0, url.find('/')));
  url.remove_prefix(std::min(address.size() + 1, url.size()));
  return {WithPort(OrVariable(address, "HANGDOG_COORDINATOR", "coordinator")),
          OrVariable(Unescape(url), "HANGDOG_JOB", "job")};
}

}  // namespace hangdog::native
