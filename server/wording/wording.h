// The phrases and table rows that the rules share.
#ifndef HANGDOG_SERVER_WORDING_WORDING_H_
#define HANGDOG_SERVER_WORDING_WORDING_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/diagnosis/analysis/finding.h"
#include "server/diagnosis/analysis/waits.h"

namespace hangdog::diagnosis {

Finding NewFinding(std::string_view kind, std::string_view severity, std::string summary,
                   std::vector<int> culprits = {});

// "rank 2", or "process 812" for one with no rank.
std::string NameOf(const membership::Member& member);
// "ranks 1-3", or the first one's name if none has a rank.
std::string NamesOf(std::span<const membership::Member* const> members);
// In order, with no repeats, and without the members that have none.
std::vector<int> RankList(std::span<const membership::Member* const> members);
// "rank 1 waits", "ranks 1-2 wait"
std::string RanksDo(const std::vector<int>& ranks, std::string_view one, std::string_view many);

// "all_reduce"
std::string OperationText(const v1::Call& call);
// "all_reduce float32[4160]", "recv from rank 2"
std::string CallText(const v1::Call& call);
// "DDP backward", "inferred"; often empty.
std::string RemarkText(const v1::Call& call);
// "default group", "group of ranks 1-2"
std::string GroupText(const v1::Group& group);
// "barrier", "new_group"
std::string WaitText(const v1::Wait& wait);
// "KeyError: 'label'", on one line.
std::string ExceptionText(const v1::Exception& exception);
// "working (using 98% of a core)", "idle for 12 s"
std::string ActivityText(const v1::Activity& activity, bool idle);

// The innermost frame of the user's; empty if there is none.
const v1::Frame& UserFrame(const google::protobuf::RepeatedPtrField<v1::Frame>& frames);

// Adds a place, unless it is empty or there already.
void AddLocation(const v1::Frame& place, v1::Incident& incident);

struct RankRow {
  int rank = kNoRank;
  std::string what;
  v1::Frame where;
  std::string remark;
};
// Adds one row for each set of ranks that are alike, and their places.
void AddRows(const std::vector<RankRow>& rows, v1::Incident& incident);
void AddWaiterRows(std::span<const Waiter* const> waiters, v1::Incident& incident);

// Shows an exception that the member has not printed or that has not ended it, if there is one.
void AddHiddenExceptions(const membership::Member& member, v1::Incident& incident);

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_WORDING_WORDING_H_
