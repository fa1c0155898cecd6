// Keys that ranks share, on a `hangdog serve`. Needs C++17.
//
// Unlike the rest of this library it works without `hangdog run`, waits, and throws. It speaks
// through the agent of `hangdog run`, or else starts `hangdog relay`, which must be on PATH.
#ifndef HANGDOG_STORE_H_
#define HANGDOG_STORE_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "hangdog/hangdog.h"

namespace hangdog {
namespace native {
class Channel;
}  // namespace native

// All that a Store throws. Its message names who is missing, or what to fix.
class StoreError : public std::runtime_error {
 public:
  enum class Kind : uint8_t {
    kTimedOut,
    // The call is wrong, or passes a limit.
    kRefused,
    kClosed,
    // There is no relay, or the coordinator could not store the call.
    kFailed,
  };

  StoreError(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

// A handle, whose copies share the keys. Any thread may use it, but no forked child.
//
// A URL is "hangdog://HOST:PORT/JOB", where HANGDOG_COORDINATOR and HANGDOG_JOB fill in what is
// left out. `timeout` bounds each call, and zero means no limit.
class Store {
 public:
  static constexpr int kAnyRank = -1;
  static constexpr std::chrono::milliseconds kDefaultTimeout = std::chrono::minutes(30);

  // The job's own keys, which outlive its processes. Nothing is sent until the first call.
  explicit Store(std::string_view url, std::chrono::milliseconds timeout = kDefaultTimeout);

  // Waits until all ranks have come, and gives keys that only this attempt has. With kAnyRank the
  // coordinator assigns one, in order of host and process id.
  static Store Join(std::string_view url, int rank, int world_size,
                    std::chrono::milliseconds timeout = kDefaultTimeout);
  // The same as a watched wait, for a process that knows its rank.
  static Store Join(Rank& world, std::string_view url, int rank, int world_size,
                    std::chrono::milliseconds timeout = kDefaultTimeout, Site site = Site::Here());

  // With nothing left out, which makes it fit to be the `store` of a Rank.
  std::string url() const;
  // kAnyRank and 0 for the job's own keys.
  int rank() const { return rank_; }
  int world_size() const { return world_size_; }
  std::chrono::milliseconds timeout() const { return timeout_; }

  // The same keys, with another timeout.
  Store WithTimeout(std::chrono::milliseconds timeout) const;

  void Set(std::string_view key, std::string_view value) const;
  void Append(std::string_view key, std::string_view value) const;
  // Waits for the key.
  std::string Get(std::string_view key) const;
  void Wait(const std::vector<std::string>& keys) const;
  // Whether all are there.
  bool Check(const std::vector<std::string>& keys) const;
  // Returns the sum. A key that is not there counts as 0.
  int64_t Add(std::string_view key, int64_t amount) const;
  // Sets the key if it holds `expected`, or if that is empty and the key is not there. Returns what
  // it then holds, or `expected` if it is not there.
  std::string CompareSet(std::string_view key, std::string_view expected,
                         std::string_view desired) const;
  // Whether it was there.
  bool Remove(std::string_view key) const;
  int64_t CountKeys() const;

 private:
  std::vector<std::string> Request(std::string_view verb,
                                   const std::vector<std::string_view>& arguments) const;

  std::shared_ptr<native::Channel> channel_;
  std::chrono::milliseconds timeout_;
  int64_t attempt_ = 0;
  int rank_ = kAnyRank;
  int world_size_ = 0;
};

}  // namespace hangdog

#endif  // HANGDOG_STORE_H_
