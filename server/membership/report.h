// A host's report, in a few blocks of memory of its own. Made of a thousand separate pieces, it
// would take longer to allocate and free than to read.
#ifndef HANGDOG_SERVER_MEMBERSHIP_REPORT_H_
#define HANGDOG_SERVER_MEMBERSHIP_REPORT_H_

#include <memory>

#include "google/protobuf/arena.h"
#include "hangdog/v1/coordinator.pb.h"

namespace hangdog::membership {

// Moving it leaves the message where it is.
class Report {
 public:
  Report() = default;
  explicit Report(const v1::WatchRequest& original) { *message_ = original; }

  v1::WatchRequest& operator*() { return *message_; }
  const v1::WatchRequest& operator*() const { return *message_; }
  v1::WatchRequest* operator->() { return message_; }
  const v1::WatchRequest* operator->() const { return message_; }

 private:
  using Arena = google::protobuf::Arena;

  std::unique_ptr<Arena> arena_ = std::make_unique<Arena>();
  v1::WatchRequest* message_ = Arena::CreateMessage<v1::WatchRequest>(arena_.get());
};

}  // namespace hangdog::membership

#endif  // HANGDOG_SERVER_MEMBERSHIP_REPORT_H_
