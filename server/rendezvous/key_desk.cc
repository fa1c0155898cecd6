#include "server/rendezvous/key_desk.h"

#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/rpc/calls.h"
#include "common/text/words.h"
#include "server/rendezvous/key_calls.h"
#include "server/rendezvous/meeting.h"

namespace hangdog::rendezvous {
namespace {

constexpr size_t kMostKeysNamed = 5;
constexpr size_t kLongestKeyShown = 120;

// It goes round from where it last stopped, so that a wait for many keys costs little for each.
std::optional<int> FirstMissingKey(const OpenCall& open, storage::JobRecords& records) {
  const auto& keys = AwaitedKeys(open.call);
  for (int i = 0; i < keys.size(); ++i) {
    const int place = (open.awaited.value_or(0) + i) % keys.size();
    if (!IsThere(open.call, keys[place], records)) return place;
  }
  return std::nullopt;
}

// Nothing if the call must wait, and then `open.awaited` is set.
std::optional<v1::CallResponse> DoOnce(OpenCall& open, storage::JobRecords& records) {
  const v1::CallRequest& call = open.call;
  // Before any wait, since a pop that is sent again may have emptied its queue.
  if (auto last = IsWrite(call) ? records.GetAnswer(call.client()) : std::nullopt) {
    if (last->sequence() == call.sequence()) return last;
    if (last->sequence() > call.sequence()) {
      return FaultAnswer(call, v1::FAULT_REFUSED, "a later call of this client has been answered");
    }
  }
  open.awaited = FirstMissingKey(open, records);
  if (open.awaited) return std::nullopt;
  v1::CallResponse answer = DoKeyCall(call, records);
  if (IsWrite(call)) records.SetAnswer(call.attempt(), answer);
  return answer;
}

}  // namespace

void KeyDesk::Handle(OpenCall open) {
  // An attempt's keys are many, and are of no use to the next attempt.
  const bool is_lasting = IsWrite(open.call) && open.call.attempt() == 0;
  std::optional<v1::CallResponse> answer;
  const absl::Status status =
      archive_.Transact([&](storage::JobRecords& records) { answer = DoOnce(open, records); },
                        is_lasting ? storage::Sync::kNow : storage::Sync::kLater);
  if (!status.ok()) {
    open.line->Send(FaultAnswer(open.call, status));
  } else if (!answer) {
    waiting_.Add(std::move(open));
  } else {
    open.line->Send(*std::move(answer));
    for (const std::string& key : WrittenKeys(open.call)) {
      for (const std::string& client : waiting_.Awaiting(open.call.attempt(), key)) {
        Handle(*waiting_.Take(client));
      }
    }
  }
}

void KeyDesk::TimeOut(absl::Time now, const std::map<int64_t, v1::Attempt>& attempts) {
  const std::vector<std::string> clients =
      waiting_.Where([&](const OpenCall& open) { return open.deadline <= now; });
  // Before any is taken, or those that give up together would take each other for late.
  std::map<int64_t, std::string> late;
  for (const std::string& client : clients) {
    const auto attempt = attempts.find(waiting_.calls().at(client).call.attempt());
    if (attempt != attempts.end() && !late.contains(attempt->first)) {
      late[attempt->first] = DescribeLateRanks(attempt->second);
    }
  }
  for (const std::string& client : clients) {
    const OpenCall open = *waiting_.Take(client);
    open.line->Send(FaultAnswer(open.call, v1::FAULT_TIMED_OUT,
                                DescribeMissingKeys(open.call) + late[open.call.attempt()]));
  }
}

std::string KeyDesk::DescribeMissingKeys(const v1::CallRequest& call) const {
  std::vector<std::string> names;
  // If the state cannot be read, the wait has run out all the same.
  archive_
      .Transact([&](storage::JobRecords& records) {
        for (const std::string& key : AwaitedKeys(call)) {
          if (IsThere(call, key, records)) continue;
          if (names.size() == kMostKeysNamed) {
            names.emplace_back("and more");
            break;
          }
          names.push_back("'" + absl::Utf8SafeCEscape(key.substr(0, kLongestKeyShown)) + "'");
        }
      })
      .IgnoreError();
  return absl::StrCat("timed out waiting for the ", names.size() == 1 ? "key " : "keys ",
                      absl::StrJoin(names, ", "));
}

std::string KeyDesk::DescribeLateRanks(const v1::Attempt& attempt) const {
  std::set<int> waiting;
  for (const auto& [client, open] : waiting_.calls()) {
    if (open.call.attempt() == attempt.number() && open.call.has_rank()) {
      waiting.insert(open.call.rank());
    }
  }
  std::vector<int> others;
  for (int rank = 0; rank < attempt.members_size(); ++rank) {
    if (!waiting.contains(rank)) others.push_back(rank);
  }
  if (waiting.empty() || others.empty()) return "";
  return absl::StrCat("; missing from the wait: ",
                      others.size() == 1 ? NameOf(attempt.members(others[0])) : RanksText(others));
}

}  // namespace hangdog::rendezvous
