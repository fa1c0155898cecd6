#include "hangdog/store.h"

#include <algorithm>
#include <charconv>

#include "client/rank/native/channel.h"

namespace hangdog {
namespace {

constexpr std::string_view kScheme = "hangdog://";
constexpr std::string_view kDefaultPort = ":29600";

[[noreturn]] void ThrowRefused(const std::string& problem) {
  throw StoreError(StoreError::Kind::kRefused, problem);
}

std::string OrVariable(std::string given, const char* variable, const std::string& what) {
  if (given.empty()) given = native::os::Variable(variable);
  if (given.empty()) {
    ThrowRefused("no " + what + " is named: write hangdog://HOST:PORT/JOB, or set " + variable);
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
    ThrowRefused("a coordinator's address takes no password: set HANGDOG_TOKEN_FILE");
  }
  // An IPv6 address has colons of its own, inside brackets.
  const size_t colon = address.find(':', address.front() == '[' ? address.find(']') : 0);
  if (colon == std::string::npos) return address + std::string(kDefaultPort);
  const std::string_view digits = std::string_view{address}.substr(colon + 1);
  if (uint16_t port = 0; colon == 0 || digits.empty() || !Parse(digits, port, 10) || port == 0) {
    ThrowRefused("'" + address +
                 "' is no coordinator's address: write HOST:PORT, as in node0:29600");
  }
  return address;
}

// Reads hangdog://HOST:PORT/JOB as the Python package does.
std::shared_ptr<native::Channel> OpenChannel(std::string_view url) {
  if (url.substr(0, kScheme.size()) != kScheme ||
      url.find_first_of("?#") != std::string_view::npos) {
    ThrowRefused("'" + std::string(url) + "' does not have the form hangdog://HOST:PORT/JOB");
  }
  url.remove_prefix(kScheme.size());
  const std::string address(url.substr(0, url.find('/')));
  url.remove_prefix(std::min(address.size() + 1, url.size()));
  const std::string coordinator =
      WithPort(OrVariable(address, "HANGDOG_COORDINATOR", "coordinator"));
  return std::make_shared<native::Channel>(coordinator,
                                           OrVariable(Unescape(url), "HANGDOG_JOB", "job"));
}

}  // namespace

using std::chrono::milliseconds;

Store::Store(std::string_view url, milliseconds timeout)
    : channel_(OpenChannel(url)), timeout_(timeout) {}

Store Store::Join(std::string_view url, int rank, int world_size, milliseconds timeout) {
  if (world_size < 1 || rank < kAnyRank || rank >= world_size) {
    ThrowRefused("there is no rank " + std::to_string(rank) + " in a world of " +
                 std::to_string(world_size) + ": ranks count from 0");
  }
  Store store(url, timeout);
  // Threads may play ranks, and a forked child has its parent's id.
  static const std::string process = native::NewId();
  const std::string pid = std::to_string(native::os::ProcessId());
  const std::string member = process + "-" + pid + "-" + std::to_string(native::os::ThreadId());
  const std::string wanted = rank == kAnyRank ? "" : std::to_string(rank);
  const std::string size = std::to_string(world_size);
  const native::Fields assigned =
      store.Request("join", {"ranks", member, wanted, /*local index*/ "0", pid, size, size, "0"});
  store.attempt_ = std::stoll(assigned.at(0));
  store.rank_ = std::stoi(assigned.at(1));
  store.world_size_ = std::stoi(assigned.at(2));
  return store;
}

Store Store::Join(Rank& world, std::string_view url, int rank, int world_size, milliseconds timeout,
                  Site site) {
  Connecting connecting(world, timeout == kDefaultTimeout ? milliseconds() : timeout, site);
  try {
    return Join(url, rank, world_size, timeout);
  } catch (const StoreError& error) {
    connecting.Fail(error);
    throw;
  }
}

std::string Store::url() const {
  std::string url = "hangdog://" + channel_->address() + "/";
  for (const char c : channel_->job()) {
    url += c == '%' ? "%25" : c == '?' ? "%3F" : c == '#' ? "%23" : std::string(1, c);
  }
  return url;
}

Store Store::WithTimeout(milliseconds timeout) const {
  Store copy = *this;
  copy.timeout_ = timeout;
  return copy;
}

void Store::Set(std::string_view key, std::string_view value) const {
  Request("set", {key, value});
}

void Store::Append(std::string_view key, std::string_view value) const {
  Request("append", {key, value});
}

std::string Store::Get(std::string_view key) const { return Request("get", {key}).at(0); }

void Store::Wait(const std::vector<std::string>& keys) const {
  Request("wait", {keys.begin(), keys.end()});
}

bool Store::Check(const std::vector<std::string>& keys) const {
  return Request("check", {keys.begin(), keys.end()}).at(0) == "1";
}

int64_t Store::Add(std::string_view key, int64_t amount) const {
  return std::stoll(Request("add", {key, std::to_string(amount)}).at(0));
}

std::string Store::CompareSet(std::string_view key, std::string_view expected,
                              std::string_view desired) const {
  return Request("compare_set", {key, expected, desired}).at(0);
}

bool Store::Remove(std::string_view key) const { return Request("remove", {key}).at(0) == "1"; }

int64_t Store::CountKeys() const { return std::stoll(Request("count", {}).at(0)); }

std::vector<std::string> Store::Request(std::string_view verb,
                                        const std::vector<std::string_view>& arguments) const {
  return channel_->Call({verb, attempt_, rank_, timeout_, arguments});
}

}  // namespace hangdog
