#include "server/render/stack_groups.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/text/words.h"
#include "proto/util/vocabulary.h"
#include "server/render/layout.h"
#include "server/render/stack_lines.h"

namespace hangdog::render {
namespace {

struct StackHash {
  size_t operator()(const v1::ThreadStack* thread) const {
    size_t hash = 0;
    for (const v1::Frame& frame : thread->frames()) {
      hash = (hash * 1000003) + std::hash<std::string>()(frame.function()) + frame.line();
    }
    return hash;
  }
};

struct SameStack {
  bool operator()(const v1::ThreadStack* a, const v1::ThreadStack* b) const {
    return std::ranges::equal(a->frames(), b->frames(), SameFrame);
  }
};

// `processes` have one role, and either all or none of them have a rank.
std::string ProcessesText(const std::set<const v1::ProcessStacks*>& processes, bool with_pid) {
  std::set<int> ranks;
  for (const v1::ProcessStacks* process : processes) ranks.insert(process->rank());
  const v1::ProcessStacks& first = **processes.begin();
  const bool ranked = first.rank() != kNoRank;
  const bool one = processes.size() == 1;
  std::string text = RanksText({ranks.begin(), ranks.end()});
  if (first.role() != role::kRank || !ranked) {
    const bool worker = first.role() == role::kWorker;
    const std::string noun =
        one ? (worker ? "worker" : "process")
            : absl::StrCat(processes.size(), worker ? " workers" : " processes");
    text = ranked ? absl::StrCat(noun, " of ", text) : noun;
  } else if (processes.size() > ranks.size()) {
    absl::StrAppend(&text, " (", processes.size(), " processes)");
  }
  if (one && first.pid() > 0 && (with_pid || !ranked)) {
    absl::StrAppend(&text, " (pid ", first.pid(), first.host().empty() ? "" : " on ", first.host(),
                    ")");
  }
  return text;
}

std::string ThreadsText(const Members& members) {
  constexpr size_t kMostNames = 3;
  std::set<std::string> names;
  for (const Member& member : members) {
    if (!member.thread->name().empty()) names.insert(member.thread->name());
  }
  if (members.size() == 1) {
    if (!names.empty()) return "thread " + *names.begin();
    const int id = members[0].thread->id();
    return id == 0 ? "a thread" : absl::StrCat("thread ", id);
  }
  std::string text = absl::StrCat(members.size(), " threads");
  if (names.empty()) return text;
  const auto end = std::ranges::next(names.begin(), kMostNames, names.end());
  return absl::StrCat(text, " (", absl::StrJoin(names.begin(), end, ", "),
                      end == names.end() ? ")" : ", ...)");
}

}  // namespace

bool Odder(const Members& a, const Members& b) {
  const auto key = [](const Members& members) {
    return std::pair(std::ranges::none_of(members, &Member::culprit), members.size());
  };
  return key(a) < key(b);
}

StackGroups GroupByStack(const std::vector<Member>& members, size_t most_groups) {
  std::vector<Members> groups;
  std::unordered_map<const v1::ThreadStack*, size_t, StackHash, SameStack> places;
  for (const Member& member : members) {
    const auto [place, is_new] = places.try_emplace(member.thread, groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(member);
  }
  std::ranges::stable_sort(groups, Odder);
  StackGroups result;
  const size_t largest = std::max<size_t>(1, most_groups / 4);
  for (size_t i = 0; i < groups.size(); ++i) {
    if (i < most_groups - largest || i + largest >= groups.size()) {
      result.shown.push_back(std::move(groups[i]));
    } else {
      result.left_out.insert(result.left_out.end(), groups[i].begin(), groups[i].end());
      ++result.stacks_left_out;
    }
  }
  return result;
}

std::string MembersText(const Members& members) {
  std::map<std::pair<bool, std::string>, std::set<const v1::ProcessStacks*>> by_role;
  for (const Member& member : members) {
    by_role[{member.process->rank() == kNoRank, member.process->role()}].insert(member.process);
  }
  const bool main = members[0].main;
  std::vector<std::string> parts;
  parts.reserve(by_role.size());
  for (const auto& [role, processes] : by_role) parts.push_back(ProcessesText(processes, main));
  const std::string text = absl::StrJoin(parts, " and ");
  return Harmless(main ? text : absl::StrCat(ThreadsText(members), " of ", text));
}

}  // namespace hangdog::render
