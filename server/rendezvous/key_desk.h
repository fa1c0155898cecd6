// Answers the calls on keys, at once or when their keys are there.
#ifndef HANGDOG_SERVER_RENDEZVOUS_KEY_DESK_H_
#define HANGDOG_SERVER_RENDEZVOUS_KEY_DESK_H_

#include <map>
#include <string>

#include "server/rendezvous/archive.h"
#include "server/rendezvous/waiting_room.h"

namespace hangdog::rendezvous {

class KeyDesk {
 public:
  explicit KeyDesk(Archive archive) : archive_(archive) {}

  // Nothing is answered before it is stored, and for the job's own keys synced.
  void Handle(OpenCall open);
  void Withdraw(const std::string& client) { waiting_.Take(client); }
  // `attempts` are the job's, by number.
  void TimeOut(absl::Time now, const std::map<int64_t, v1::Attempt>& attempts);

  const WaitingRoom& waiting() const { return waiting_; }

 private:
  std::string DescribeMissingKeys(const v1::CallRequest& call) const;
  std::string DescribeLateRanks(const v1::Attempt& attempt) const;

  Archive archive_;
  WaitingRoom waiting_;
};

}  // namespace hangdog::rendezvous

#endif  // HANGDOG_SERVER_RENDEZVOUS_KEY_DESK_H_
