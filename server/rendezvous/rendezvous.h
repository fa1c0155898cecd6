// One job's rendezvous: who has met, and their keys. It has no clock, thread or socket of its own.
#ifndef HANGDOG_SERVER_RENDEZVOUS_RENDEZVOUS_H_
#define HANGDOG_SERVER_RENDEZVOUS_RENDEZVOUS_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "server/rendezvous/key_desk.h"
#include "server/rendezvous/meeting_desk.h"

namespace hangdog::rendezvous {

// Not thread-safe.
class Rendezvous {
 public:
  // `attempts` are those in the archive.
  Rendezvous(Archive archive, const std::vector<v1::Attempt>& attempts, absl::Time now)
      : archive_(archive), keys_(archive), meetings_(archive, attempts, now) {}

  // `call` has passed CheckCall. Its answer goes to `line`, now or later.
  void Handle(v1::CallRequest call, std::shared_ptr<Line> line, absl::Time now);
  // Withdraws the calls that came by `line`.
  void HangUp(const Line& line, absl::Time now);
  // To be called several times a second.
  void Tick(absl::Time now);

 private:
  absl::Status CheckRoom(const v1::CallRequest& call) const;

  Archive archive_;
  KeyDesk keys_;
  MeetingDesk meetings_;
  // When each client left. Its last answer is kept for a while, in case it asks again.
  std::map<std::string, absl::Time> left_;
};

}  // namespace hangdog::rendezvous

#endif  // HANGDOG_SERVER_RENDEZVOUS_RENDEZVOUS_H_
