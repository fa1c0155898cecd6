// One process's connection to the agent. Any thread may use it.
#ifndef HANGDOG_CLIENT_RANK_NATIVE_SESSION_H_
#define HANGDOG_CLIENT_RANK_NATIVE_SESSION_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <tuple>

#include "client/rank/native/os.h"
#include "hangdog/hangdog.h"
#include "nlohmann/json.hpp"

namespace hangdog::native {

// A message of note.proto, or a part of one. A null field is one that is not set.
using Json = nlohmann::json;

// For the program's texts, which could otherwise fill the probe's room for notes.
std::string_view Truncated(std::string_view text);
Json FrameJson(const Site& site);
// Null unless it is above zero.
Json SecondsJson(std::chrono::milliseconds time);

class Session {
 public:
  // Null if the process is not watched. A session is never destroyed, since exit handlers use it.
  static Session* Open();
  // As Open, but null if that has not been called in this process.
  static Session* Current();

  // Bytes that are not UTF-8 are replaced.
  void Note(const char* event, Json value) const;
  void Record(const HangdogEvent& event) const { probe_.record(&event); }

  // The numbers that stand for these in events.
  uint32_t SiteId(const Site& site);
  uint32_t NameId(std::string_view name);
  uint32_t NewGroupId() { return ++last_id_; }
  uint64_t NewCallId() { return ++last_call_; }

  // False if the process is a rank already.
  bool ClaimRank() { return !is_rank_.exchange(true); }
  void ReleaseRank() { is_rank_ = false; }

  // The last failure explains a later exit with an error status, until a call succeeds.
  void NoteFailure(std::string_view type, std::string_view message, const Site& site);
  void NoteSuccess();
  // From now on, notes how the process ends, so that one that dies of a peer's death is not blamed.
  // It adds an exit handler, and a terminate handler that goes on to the present one.
  static void WatchEndings();

  void BeginExpectation(const void* key, std::string_view label, std::chrono::milliseconds allowed);
  void EndExpectation(const void* key);

 private:
  struct Expectation {
    std::string label;
    std::chrono::milliseconds allowed;
    std::chrono::steady_clock::time_point start;
  };

  explicit Session(os::Probe probe) : probe_(probe) {}

  [[noreturn]] static void OnTerminate();
  Json DescribeCurrentException();
  void NoteEnding(Json ending);
  uint32_t Define(const char* kind, Json value);
  void NoteLongestExpectation() const;

  const os::Probe probe_;
  const int pid_ = os::ProcessId();
  // The Python adapter counts from 1, and the NCCL plugin from 0x80000000.
  std::atomic<uint32_t> last_id_{0x40000000};
  std::atomic<uint64_t> last_call_{uint64_t{1} << 62};
  std::atomic<bool> is_rank_{false};
  std::atomic<bool> has_failure_{false};
  std::atomic<bool> has_ended_{false};

  // Guards all below.
  std::mutex mutex_;
  std::map<std::tuple<int, const void*, const void*>, uint32_t> sites_;
  std::map<std::string, uint32_t, std::less<>> names_;
  std::map<const void*, Expectation> expectations_;
  std::string failure_message_;
  Site failure_site_;
};

}  // namespace hangdog::native

#endif  // HANGDOG_CLIENT_RANK_NATIVE_SESSION_H_
