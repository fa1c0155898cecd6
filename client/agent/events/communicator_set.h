// A rank's NCCL communicators, as the plugin tells of them.
#ifndef HANGDOG_CLIENT_AGENT_EVENTS_COMMUNICATOR_SET_H_
#define HANGDOG_CLIENT_AGENT_EVENTS_COMMUNICATOR_SET_H_

#include <cstdint>
#include <map>

#include "absl/time/time.h"
#include "client/agent/events/communicator_log.h"
#include "client/rank/probe/probe.h"
#include "hangdog/v1/note.pb.h"

namespace hangdog::agent {

class CommunicatorSet {
 public:
  // `definitions` must outlive the set.
  void Add(const v1::Note::Communicator& about, const Definitions& definitions);
  // Returns whether that was the last in use. The first, and a few of the latest, stay listed.
  bool Destroy(uint32_t id);
  // The framework has queued a call on a GPU from this site, which NCCL is about to show too.
  void ExpectCallFrom(uint32_t site) { site_ = site; }
  void Apply(const HangdogEvent& event, absl::Time time);
  void MarkEventsLost();

  std::map<uint32_t, CommunicatorLog>& by_id() { return by_id_; }
  const std::map<uint32_t, CommunicatorLog>& by_id() const { return by_id_; }

 private:
  std::map<uint32_t, CommunicatorLog> by_id_;
  uint32_t site_ = 0;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_EVENTS_COMMUNICATOR_SET_H_
