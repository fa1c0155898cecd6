// One rank's calls in one process group, in bounded memory however many there are.
#ifndef HANGDOG_CLIENT_AGENT_EVENTS_GROUP_LOG_H_
#define HANGDOG_CLIENT_AGENT_EVENTS_GROUP_LOG_H_

#include <cstdint>
#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "client/agent/events/call_history.h"
#include "client/agent/events/channel_log.h"

namespace hangdog::agent {

// Keeps the ids of stream waits apart from each other, and from those of threads' waits.
enum class StreamWaitSource : uint8_t { kFramework = 1, kPlugin, kLaunch };

struct LiveThreads {
  // By the thread's id.
  absl::flat_hash_map<int32_t, absl::Time> first_seen;
  std::optional<int32_t> main;
};

class GroupLog {
 public:
  // `rank` is the number by which peers send to this one, and `size` counts the members on all
  // hosts. `definitions` must outlive the log.
  GroupLog(v1::Group description, int32_t rank, int32_t size, const Definitions& definitions);

  const v1::Group& description() const { return description_; }
  ChannelLog& channels() { return channels_; }
  // Equal for the members of one group.
  size_t identity() const { return identity_; }
  // Greater for a group in which the rank has made a call more lately.
  std::pair<absl::Time, uint64_t> last_use() const { return {last_call_, last_call_id_}; }

  Counted<CallRecord> Add(const HangdogEvent& call, absl::Time time);
  // The call that a wait names, for when the caller has lost it or let go of it. Null if it is not
  // here either.
  Counted<CallRecord> Recall(const HangdogEvent& wait) const;
  // The call was refused before it was issued.
  void Retract(const CallRecord& record);
  // Whoever changes the state of one of its calls must say so.
  void NoteChange() { changed_ = true; }
  // Whether it is among the few groups that the rank has used last.
  void SetInUse(bool in_use) { in_use_ = in_use; }
  void MarkEventsLost();
  // The call with this number may take the place of none of the peers' calls, or of several. So
  // from there on, nothing is compared and no count is sure.
  void MarkUnknownCall(int64_t number) { first_unknown_ = std::min(first_unknown_, number); }
  void MarkOrderUnsure() { description_.set_order_unsure(true); }
  void SetError(v1::GroupError error) { description_.set_error(error); }
  void MarkDestroyed() { description_.set_destroyed(true); }
  // Replaces the last request. An empty one asks for nothing.
  void SetHistoryRequest(const v1::HistoryRequest& request);

  v1::Group Summarize(const LiveThreads& threads) const;
  // With no time.
  v1::Wait StreamWait(const CallRecord& record, StreamWaitSource source) const;

  // A summary holds only a few calls, so that its size does not grow with their rate. This pins,
  // for every later summary, the first ones on which the members of a group on this host conflict,
  // and moves those that all have made to the history. Where these are all the members, agree on
  // every call and no longer use the group, their summaries have no calls until that changes.
  static void Compare(std::span<GroupLog* const> members);

 private:
  static constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

  // It cannot tell unless these are all the group's members.
  static bool SplitsDiffer(std::span<GroupLog* const> members, int64_t number);
  static void CompareNewCalls(std::span<GroupLog* const> members);
  // Whether their recent calls are the very same, and none is pending or has failed.
  static bool Agree(std::span<GroupLog* const> members);
  Counted<CallRecord> NewRecord(const HangdogEvent& call);
  Counted<CallRecord> FindRecent(int64_t number) const;
  Counted<CallRecord> Find(int64_t number) const;
  void Pin(int64_t number);
  void Trim(size_t keep, int64_t up_to);
  void AddCalls(v1::Group& group) const;
  void AddThreads(const LiveThreads& threads, v1::Group& group) const;

  v1::Group description_;
  size_t identity_;
  int32_t rank_;
  int32_t size_;
  const Definitions* definitions_;
  // All three are by number. Unfinished calls go to the last when they are no longer recent.
  std::deque<Counted<CallRecord>> recent_;
  std::map<int64_t, Counted<CallRecord>> pinned_;
  std::map<int64_t, Counted<CallRecord>> old_unfinished_;
  // Records to be used again, since to allocate one costs more than all else that a call does.
  std::vector<Counted<CallRecord>> spare_;
  // Only a group that spans hosts needs a history.
  bool spans_hosts_ = true;
  CallHistory history_;
  v1::HistoryRequest request_;
  int64_t compared_ = 0;
  // The members are known to have finished the same calls up to this one.
  int64_t agreed_ = 0;
  // As of the last comparison.
  size_t members_ = 0;
  bool changed_ = true;
  // In comparisons.
  int64_t unchanged_for_ = 0;
  bool in_use_ = true;
  enum class Listing : uint8_t { kUndecided, kCalls, kNoCalls } listing_ = Listing::kUndecided;
  int64_t first_unknown_ = kNever;
  ChannelLog channels_;
  // The threads that have made its calls, each with its number in Group.calls.
  absl::flat_hash_map<int32_t, int32_t> callers_;
  int32_t last_caller_ = 0;
  absl::Time last_call_ = absl::InfinitePast();
  uint64_t last_call_id_ = 0;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_EVENTS_GROUP_LOG_H_
