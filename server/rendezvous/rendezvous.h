// One job's rendezvous: who has met, and their keys. It has no clock, thread or socket of its own.
#ifndef HANGDOG_SERVER_RENDEZVOUS_RENDEZVOUS_H_
#define HANGDOG_SERVER_RENDEZVOUS_RENDEZVOUS_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "server/rendezvous/attempt_manager.h"
#include "server/rendezvous/key_value_store.h"

namespace hangdog::rendezvous {

// Not thread-safe.
class Rendezvous {
 public:
  // `attempts` are those in the storage.
  Rendezvous(storage::JobStorage storage, const std::vector<v1::Attempt>& attempts, absl::Time now)
      : storage_(storage), keys_(storage), attempts_(storage, attempts, now) {}

  // `call` has passed CheckCall. Its answer goes to `responder`, now or later.
  void Handle(v1::CallRequest call, std::shared_ptr<Responder> responder, absl::Time now);
  // Withdraws the calls whose answers would go to `responder`.
  void Disconnect(const Responder& responder, absl::Time now);
  // To be called several times a second.
  void Tick(absl::Time now);

 private:
  absl::Status CheckAcceptable(const v1::CallRequest& call) const;

  storage::JobStorage storage_;
  KeyValueStore keys_;
  AttemptManager attempts_;
  // When each client left. Its last answer is kept for a while, in case it asks again.
  std::map<std::string, absl::Time> left_;
};

}  // namespace hangdog::rendezvous

#endif  // HANGDOG_SERVER_RENDEZVOUS_RENDEZVOUS_H_
