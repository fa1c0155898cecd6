// A call as the agent keeps it, and the sites and names that it refers to.
#ifndef HANGDOG_CLIENT_AGENT_EVENTS_CALL_RECORD_H_
#define HANGDOG_CLIENT_AGENT_EVENTS_CALL_RECORD_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "client/agent/events/counted.h"
#include "client/rank/probe/probe.h"
#include "hangdog/v1/note.pb.h"

namespace hangdog::agent {

struct CallRecord {
  HangdogEvent event;
  v1::CallState state;
  // It was the last before events were lost, so it may have been retracted unseen.
  bool maybe_retracted = false;
  std::optional<Splits> splits;
};

// For an event, or a record that keeps an event's flags.
bool Has(const auto& flagged, HangdogEventFlag flag) { return (flagged.flags & flag) != 0; }

// What one process's notes have defined.
class Definitions {
 public:
  void Add(const v1::Note::Definition& definition);
  // Empty if the id is unknown. References stay valid.
  const v1::Frame& Site(uint32_t id) const;
  // For a Call.stack. With no frame marked as the user's yet. Empty if the key is no stack's.
  v1::ThreadStack Stack(uint32_t key) const;

  // Makes the signature of an event from the ring valid, and comparable with other processes'.
  void Normalize(HangdogEvent& event) const;
  // These take what has been normalized.
  v1::Call Describe(const CallSignature& signature) const;
  v1::Call Describe(const CallRecord& record) const;

 private:
  // It depends on the frames and not on the id, so that ranks which run alike list equal calls.
  uint32_t NewKey(uint32_t id, const v1::Note::Stack& stack);
  uint32_t HashOfName(uint32_t id) const;

  absl::node_hash_map<uint32_t, v1::Frame> sites_;
  absl::flat_hash_map<uint32_t, v1::Note::Stack> stacks_;
  absl::flat_hash_map<uint32_t, uint32_t> key_by_id_;
  absl::flat_hash_map<uint32_t, uint32_t> id_by_key_;
  // There are a handful, and each call asks for two.
  std::vector<std::pair<uint32_t, uint32_t>> hash_by_id_;
  absl::flat_hash_map<uint32_t, std::string> name_by_hash_;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_EVENTS_CALL_RECORD_H_
