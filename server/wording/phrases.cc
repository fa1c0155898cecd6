#include "server/wording/phrases.h"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "proto/util/rank_blocks.h"
#include "server/diagnosis/analysis/paths.h"
#include "server/wording/libraries.h"

namespace hangdog::wording {
namespace {

constexpr int kMaxLocations = 32;
constexpr size_t kMaxMessage = 240;

std::string PeerText(const v1::Call& call) {
  const v1::Operation operation = call.operation();
  if (!call.has_peer()) return operation == v1::OPERATION_RECV ? " from any rank" : "";
  const bool inward = operation == v1::OPERATION_RECV || operation == v1::OPERATION_BROADCAST ||
                      operation == v1::OPERATION_SCATTER;
  return absl::StrCat(inward ? " from rank " : " to rank ", call.peer());
}

// By v1::Origin.
constexpr std::array kOriginTexts = {
    "",         "backward",           "DDP backward", "DDP forward",      "DDP set-up",
    "DDP join", "for Python objects", "FSDP",         "waits for its GPU"};
static_assert(kOriginTexts.size() == v1::Origin_ARRAYSIZE);

}  // namespace

std::string NameOf(const Member& member) {
  return member.rank == kNoRank ? absl::StrCat("process ", member.process->pid())
                                : absl::StrCat("rank ", member.rank);
}

std::string NamesOf(const Members& members) {
  const std::vector<int> ranks = diagnosis::RanksOf(members);
  return ranks.empty() ? NameOf(*members.front()) : RanksText(ranks);
}

std::string RanksDo(const std::vector<int>& ranks, std::string_view one, std::string_view many) {
  const std::string who = RanksText(ranks);
  return absl::StrCat(who, " ", std::string(who.starts_with("ranks") ? many : one));
}

std::string OperationText(const v1::Call& call) {
  if (call.origin() == v1::ORIGIN_SYNCHRONIZE) return "synchronize";
  return hangdog::OperationText(call.operation());
}

std::string CallText(const v1::Call& call) {
  std::string text = OperationText(call);
  if (!call.reduce_op().empty() && call.reduce_op() != "SUM") {
    absl::StrAppend(&text, "(", call.reduce_op(), ")");
  }
  if (!call.dtype().empty() && call.operation() != v1::OPERATION_BARRIER) {
    absl::StrAppend(&text, " ", call.dtype());
    if (call.has_elements()) absl::StrAppend(&text, "[", call.elements(), "]");
  }
  absl::StrAppend(&text, PeerText(call));
  if (call.tag() != 0) absl::StrAppend(&text, ", tag ", call.tag());
  return text;
}

std::string RemarkText(const Member& member, const v1::Call& call) {
  std::string maker(LibraryCallName(diagnosis::StackOf(member, call)));
  if (maker.empty() && v1::Origin_IsValid(call.origin())) maker = kOriginTexts[call.origin()];
  if (!call.inferred()) return maker;
  return maker.empty() ? "inferred" : maker + ", inferred";
}

std::string GroupText(const v1::Group& group) {
  const std::vector<int> ranks = RanksIn(group);
  if (ranks.empty()) return "default group";
  return std::ranges::min(ranks) < 0 ? group.name() : "group of " + RanksText(ranks);
}

std::string WaitText(const v1::Wait& wait) {
  switch (wait.kind()) {
    case v1::WAIT_KIND_JOIN:
      return "init_process_group";
    case v1::WAIT_KIND_NEW_GROUP:
      return "new_group";
    case v1::WAIT_KIND_CONNECT:
      return "NCCL's set-up for " +
             (diagnosis::IsMessage(wait.call()) ? "a send or recv" : OperationText(wait.call()));
    case v1::WAIT_KIND_DESTROY:
      return "destroy_process_group";
    default:
      return OperationText(wait.call());
  }
}

std::string ExceptionText(const v1::Exception& exception) {
  std::string message(absl::StripAsciiWhitespace(exception.message()));
  message.resize(std::min(message.size(), message.find('\n')));
  if (message.size() > kMaxMessage) {
    message = ValidUtf8(message.substr(0, kMaxMessage)) + "...";
  }
  if (message.ends_with('.') && !message.ends_with("..")) message.pop_back();
  return message.empty() ? exception.type() : absl::StrCat(exception.type(), ": ", message);
}

std::string ActivityText(const v1::Activity& activity, bool idle) {
  if (activity.in_debugger()) return "in a debugger";
  if (activity.frozen_seconds() > 0) return activity.stopped() ? "stopped" : "not running";
  if (!idle && !activity.sign().empty()) {
    return absl::StrCat("working (", activity.sign(), ")");
  }
  return "idle for " + SecondsText(activity.idle_seconds());
}

void AddLocation(const v1::Frame& place, v1::Incident& incident) {
  const auto is_same = [&](const v1::Frame& other) {
    return other.line() == place.line() && other.file() == place.file();
  };
  if (place.file().empty() || incident.locations_size() >= kMaxLocations ||
      std::ranges::any_of(incident.locations(), is_same)) {
    return;
  }
  *incident.add_locations() = place;
  incident.mutable_locations()->rbegin()->set_user_code(true);
}

void AddRows(const std::vector<RankRow>& rows, v1::Incident& incident) {
  std::map<std::tuple<std::string, std::string, std::string>, size_t> positions;
  std::vector<std::pair<const RankRow*, std::vector<int>>> alike;
  for (const RankRow& row : rows) {
    const auto [entry, is_new] =
        positions.try_emplace({row.what, diagnosis::SiteKey(row.where), row.remark}, alike.size());
    if (is_new) alike.emplace_back(&row, std::vector<int>());
    if (row.rank != kNoRank) alike[entry->second].second.push_back(row.rank);
  }
  for (const auto& [first, ranks] : alike) {
    v1::Row& row = *incident.add_rows();
    row.set_who(ranks.empty() ? "the process" : RanksText(ranks));
    row.set_what(first->what);
    *row.mutable_where() = first->where;
    row.set_remark(first->remark);
    AddLocation(first->where, incident);
  }
}

void AddWaiterRows(const Waiters& waiters, v1::Incident& incident) {
  std::vector<RankRow> rows;
  diagnosis::Memo<diagnosis::Dependency, std::string> group_texts;
  for (const Waiter* waiter : waiters) {
    const v1::Wait& wait = *waiter->wait;
    std::string remark = RemarkText(*waiter->member, wait.call());
    if (waiter->group != nullptr && !waiter->group->rank_blocks().empty()) {
      absl::StrAppend(&remark, remark.empty() ? "" : ", ", group_texts.Of(*waiter->dependency, [&] {
        return GroupText(*waiter->group);
      }));
    }
    const std::string what =
        wait.kind() == v1::WAIT_KIND_CALL ? CallText(wait.call()) : WaitText(wait);
    const v1::Frame& site =
        wait.site().file().empty() ? waiter->member->process->last_seen() : wait.site();
    rows.push_back({waiter->member->rank,
                    (waiter->on_stream ? "waiting for " : "waiting in ") + what, site, remark});
  }
  AddRows(rows, incident);
}

void AddStoreKeys(const Members& members, v1::Incident& incident) {
  constexpr size_t kMaxParts = 3;
  // Such as: rank 1 waits for "a"; ranks 0, 2 wait for "b"
  const auto text = [&](auto keys_of, std::string_view one, std::string_view many) {
    std::map<std::string, std::vector<int>> by_keys;
    for (const Member* member : members) {
      const auto& keys = keys_of(member->process->store_use());
      if (!keys.empty()) by_keys[absl::StrJoin(keys, "\", \"")].push_back(member->rank);
    }
    std::vector<std::string> parts;
    for (const auto& [keys, ranks] : by_keys) {
      if (parts.size() == kMaxParts) return absl::StrJoin(parts, "; ") + "; and so on";
      parts.push_back(absl::StrCat(RanksDo(ranks, one, many), " \"", keys, "\""));
    }
    return absl::StrJoin(parts, "; ");
  };
  const std::string awaited =
      text([](const v1::StoreUse& use) { return use.awaited_keys(); }, "waits for", "wait for");
  if (awaited.empty()) return;
  AddEvidence(incident, "In a store, ", awaited);
  const std::string written =
      text([](const v1::StoreUse& use) { return use.written_keys(); }, "last wrote", "last wrote");
  AddEvidence(incident, written.empty() ? "No rank has written a key" : written);
}

void AddHiddenExceptions(const Member& member, v1::Incident& incident) {
  const auto show = [&](const std::string& lead, const v1::Exception& exception) {
    const v1::Frame& place = UserFrame(exception.frames());
    AddEvidence(incident, lead, " ", ExceptionText(exception),
                place.file().empty() ? "" : ", from ", PlaceText(place));
    AddLocation(place, incident);
  };
  const v1::Process& process = *member.process;
  if (process.has_exception_in_flight()) {
    show(NameOf(member) + " made its last call while handling", process.exception_in_flight());
  }
  if (process.has_hidden_exception()) {
    const v1::Exception& hidden = process.hidden_exception();
    show(absl::StrCat(hidden.thread().empty() ? "A pool's task" : "Thread " + hidden.thread(),
                      " of ", NameOf(member), " died ", SecondsText(hidden.seconds_ago()),
                      " ago of"),
         hidden);
  }
}

}  // namespace hangdog::wording
