#include "hangdog/store.h"

#include "client/rank/native/channel.h"

namespace hangdog {

using std::chrono::milliseconds;

Store::Store(std::string_view url, milliseconds timeout)
    : channel_(std::make_shared<native::Channel>(native::ParsePlace(url))), timeout_(timeout) {}

Store Store::Join(std::string_view url, int rank, int world_size, milliseconds timeout) {
  if (world_size < 1 || rank < kAnyRank || rank >= world_size) {
    throw StoreError(StoreError::Kind::kRefused,
                     "there is no rank " + std::to_string(rank) + " in a world of " +
                         std::to_string(world_size) + ": ranks count from 0");
  }
  Store store(url, timeout);
  // Threads may play ranks, and a forked child has its parent's id.
  static const std::string process = native::NewId();
  const std::string pid = std::to_string(native::os::ProcessId());
  const std::string member = process + "-" + pid + "-" + std::to_string(native::os::ThreadId());
  const std::string wanted = rank == kAnyRank ? "" : std::to_string(rank);
  const std::string size = std::to_string(world_size);
  const native::Fields seat =
      store.Ask("join", {"ranks", member, wanted, /*local index*/ "0", pid, size, size, "0"});
  store.attempt_ = std::stoll(seat.at(0));
  store.rank_ = std::stoi(seat.at(1));
  store.world_size_ = std::stoi(seat.at(2));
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
  std::string url = "hangdog://" + channel_->place().address + "/";
  for (const char c : channel_->place().job) {
    url += c == '%' ? "%25" : c == '?' ? "%3F" : c == '#' ? "%23" : std::string(1, c);
  }
  return url;
}

Store Store::WithTimeout(milliseconds timeout) const {
  Store copy = *this;
  copy.timeout_ = timeout;
  return copy;
}

void Store::Set(std::string_view key, std::string_view value) const { Ask("set", {key, value}); }

void Store::Append(std::string_view key, std::string_view value) const {
  Ask("append", {key, value});
}

std::string Store::Get(std::string_view key) const { return Ask("get", {key}).at(0); }

void Store::Wait(const std::vector<std::string>& keys) const {
  Ask("wait", {keys.begin(), keys.end()});
}

bool Store::Check(const std::vector<std::string>& keys) const {
  return Ask("check", {keys.begin(), keys.end()}).at(0) == "1";
}

int64_t Store::Add(std::string_view key, int64_t amount) const {
  return std::stoll(Ask("add", {key, std::to_string(amount)}).at(0));
}

std::string Store::CompareSet(std::string_view key, std::string_view expected,
                              std::string_view desired) const {
  return Ask("compare_set", {key, expected, desired}).at(0);
}

bool Store::Remove(std::string_view key) const { return Ask("remove", {key}).at(0) == "1"; }

int64_t Store::CountKeys() const { return std::stoll(Ask("count", {}).at(0)); }

std::vector<std::string> Store::Ask(std::string_view verb,
                                    const std::vector<std::string_view>& arguments) const {
  return channel_->Call({verb, attempt_, rank_, timeout_, arguments});
}

}  // namespace hangdog
