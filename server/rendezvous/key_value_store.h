// Answers the calls on keys as torch's TCPStore does, at once or when their keys are there.
#ifndef HANGDOG_SERVER_RENDEZVOUS_KEY_VALUE_STORE_H_
#define HANGDOG_SERVER_RENDEZVOUS_KEY_VALUE_STORE_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "server/rendezvous/pending_calls.h"
#include "server/storage/records.h"

namespace hangdog::rendezvous {

class KeyValueStore {
 public:
  explicit KeyValueStore(storage::JobStorage storage) : storage_(storage) {}

  // Nothing is answered before it is stored, and for the job's own keys synced.
  void Handle(PendingCall pending);
  // Withdraws the client's call, if it has one here.
  std::optional<PendingCall> Take(const std::string& client);
  // `attempts` are the job's, by number.
  void TimeOut(absl::Time now, const std::map<int64_t, v1::Attempt>& attempts);

  const PendingCalls& waiting() const { return waiting_; }

 private:
  std::string DescribeMissingKeys(const v1::CallRequest& call) const;
  std::string DescribeLateRanks(const v1::Attempt& attempt) const;

  storage::JobStorage storage_;
  PendingCalls waiting_;
  // The clients in `waiting_`, by the attempt and key that each waits for.
  std::map<std::pair<int64_t, std::string>, std::set<std::string>> waiters_;
};

}  // namespace hangdog::rendezvous

#endif  // HANGDOG_SERVER_RENDEZVOUS_KEY_VALUE_STORE_H_
