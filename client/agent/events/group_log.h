// One rank's calls in one process group, in bounded memory however many there are.
#ifndef HANGDOG_CLIENT_AGENT_EVENTS_GROUP_LOG_H_
#define HANGDOG_CLIENT_AGENT_EVENTS_GROUP_LOG_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/time/time.h"
#include "client/agent/events/arrival_log.h"
#include "client/agent/events/channel_log.h"
#include "client/rank/probe/probe.h"
#include "hangdog/v1/job.pb.h"
#include "hangdog/v1/note.pb.h"

namespace hangdog::agent {

// The sites and names that a process's events refer to by number.
class Definitions {
 public:
  void Add(const v1::Note::Definition& definition);
  // Empty if the number is unknown. References stay valid.
  const v1::Frame& Site(uint32_t id) const { return Find(id).site(); }
  const std::string& Name(uint32_t id) const { return Find(id).name(); }

 private:
  const v1::Note::Definition& Find(uint32_t id) const;

  absl::node_hash_map<uint32_t, v1::Note::Definition> definitions_;
};

// Keeps the ids of stream waits apart from each other, and from those of threads' waits.
enum class StreamWaitSource : uint8_t { kFramework = 1, kPlugin, kLaunch };

// When each live thread of a process was first seen, by its id.
using LiveThreads = absl::flat_hash_map<int32_t, absl::Time>;

class GroupLog {
 public:
  // `rank` is the number by which peers send to this one. `definitions` must outlive the log.
  GroupLog(v1::Group description, int32_t rank, const Definitions& definitions)
      : description_(std::move(description)), rank_(rank), definitions_(&definitions) {}

  const v1::Group& description() const { return description_; }
  ArrivalLog& arrivals() { return arrivals_; }
  const ArrivalLog& arrivals() const { return arrivals_; }

  std::shared_ptr<CallRecord> Add(const HangdogEvent& call, absl::Time time);
  // The call that a wait names, for when the caller has lost it or let go of it. Null if it is not
  // here either.
  std::shared_ptr<CallRecord> Recall(const HangdogEvent& wait) const;
  // A recv from any source has found one.
  void FoundSource(const CallRecord& recv, int32_t source) { channels_.FoundSource(recv, source); }
  // The call was refused before it was issued.
  void Retract(const CallRecord& record);
  void ApplyStatus(const v1::Note::StreamStatus& status);
  void MarkEventsLost();
  // The call with this number may take the place of none of the peers' calls, or of several. So
  // from there on, nothing is compared and no count is sure.
  void MarkUnknownCall(int64_t number) { first_unknown_ = first_unknown_.value_or(number); }
  void MarkDestroyed() { description_.set_destroyed(true); }

  v1::Call Describe(const CallRecord& record) const;
  v1::Group Summarize(const LiveThreads& threads) const;
  // With no time.
  v1::Wait StreamWait(const CallRecord& record, StreamWaitSource source) const;
  // For a framework's group on a GPU: the calls that its stream may be held up in.
  std::vector<v1::Wait> StreamWaits() const;

  // A summary holds only a few calls, so that its size does not grow with their rate. This picks
  // out, for every later summary, the first ones on which the members of a group on this host
  // differ, and lets go of those that all have made alike.
  static void KeepDifferences(std::span<GroupLog* const> members);

 private:
  std::shared_ptr<CallRecord> Find(int64_t number) const;
  bool Differs(const CallRecord& mine, const GroupLog& other, const CallRecord& theirs) const;
  void Forget(size_t keep, int64_t up_to);

  v1::Group description_;
  int32_t rank_;
  const Definitions* definitions_;
  std::deque<std::shared_ptr<CallRecord>> history_;
  // By number. Unfinished calls come here when they leave the history.
  std::map<int64_t, std::shared_ptr<CallRecord>> differing_;
  std::map<int64_t, std::shared_ptr<CallRecord>> old_unfinished_;
  int64_t compared_ = 0;
  std::optional<int64_t> first_unknown_;
  ChannelLog channels_;
  ArrivalLog arrivals_;
  std::deque<std::shared_ptr<CallRecord>> last_queued_messages_;
  absl::flat_hash_set<int32_t> callers_;
  absl::Time last_call_ = absl::InfinitePast();
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_EVENTS_GROUP_LOG_H_
