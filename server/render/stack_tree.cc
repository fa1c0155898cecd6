#include "server/render/stack_tree.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/text/words.h"
#include "proto/util/vocabulary.h"
#include "server/render/stack_groups.h"
#include "server/render/stack_lines.h"

namespace hangdog::render {
namespace {

constexpr size_t kMostRankStacks = 32;
constexpr size_t kMostOtherStacks = 12;

using Trees = std::vector<v1::StackBranch>;

// Groups whose stacks begin alike.
struct Branch {
  std::vector<const Members*> groups;
  Members members;
};

// The frame at `depth` from the outermost, or null past the innermost.
const v1::Frame* FrameAt(const Members& group, int depth) {
  const auto& frames = group[0].thread->frames();
  return depth < frames.size() ? &frames[frames.size() - 1 - depth] : nullptr;
}

std::vector<Branch> Split(const std::vector<const Members*>& groups, int depth) {
  std::vector<Branch> branches;
  for (const Members* group : groups) {
    const v1::Frame* frame = FrameAt(*group, depth);
    auto branch = std::ranges::find_if(branches, [&](const Branch& other) {
      const v1::Frame* theirs = FrameAt(*other.groups[0], depth);
      return frame != nullptr && theirs != nullptr && SameFrame(*frame, *theirs);
    });
    if (branch == branches.end()) branch = branches.emplace(branches.end());
    branch->groups.push_back(group);
    branch->members.insert(branch->members.end(), group->begin(), group->end());
  }
  std::ranges::stable_sort(branches, Odder, &Branch::members);
  return branches;
}

const v1::ThreadStack& MainThread(const v1::ProcessStacks& process) {
  if (process.threads().empty()) return v1::ThreadStack::default_instance();
  const auto main = std::ranges::find_if(process.threads(), &v1::ThreadStack::main);
  return main == process.threads().end() ? process.threads(0) : *main;
}

std::string BlameText(const Members& members) {
  std::vector<int> ranks;
  for (const auto& [process, thread, culprit, main] : members) {
    if (culprit && main && process->role() == role::kRank) ranks.push_back(process->rank());
  }
  if (ranks.empty()) return "";
  return ranks.size() == members.size() ? "to blame" : "to blame: " + RanksText(ranks);
}

Lines WaitLines(const Members& members) {
  constexpr size_t kMostWaits = 6;
  std::map<std::string, Members> by_wait;
  for (const Member& member : members) {
    std::string wait = member.thread->waits_for();
    if (wait.empty()) continue;
    const std::string pid = absl::StrCat("pid ", member.thread->waits_for_pid());
    if (member.thread->waits_for_pid() != 0 && wait.find(pid) == std::string::npos) {
      absl::StrAppend(&wait, " (", pid, ")");
    }
    by_wait[wait].push_back(member);
  }
  std::vector<std::pair<std::string, Members>> waits(by_wait.begin(), by_wait.end());
  std::ranges::stable_sort(waits, Odder, &std::pair<std::string, Members>::second);
  Lines lines;
  for (const auto& [wait, waiters] : waits) {
    if (lines.size() == kMostWaits) {
      lines.push_back(absl::StrCat("... and ", waits.size() - kMostWaits, " more waits"));
      break;
    }
    const std::string who = waiters.size() == members.size() ? "" : MembersText(waiters) + ": ";
    lines.push_back(absl::StrCat(who, "waits for ", Harmless(wait)));
  }
  return lines;
}

void Append(Trees more, Trees& trees) { std::ranges::move(more, std::back_inserter(trees)); }

class TreeWriter {
 public:
  explicit TreeWriter(const v1::Incident& incident) {
    const std::set<int> culprits(incident.culprit_ranks().begin(), incident.culprit_ranks().end());
    for (const v1::ProcessStacks& process : incident.processes()) {
      const Member member = {&process, &MainThread(process), culprits.contains(process.rank()),
                             true};
      if (process.role() == role::kRank) {
        ranks_.push_back(member);
      } else {
        helpers_[process.rank()].push_back(member);
      }
    }
    std::ranges::stable_sort(ranks_, {}, [](const Member& rank) { return rank.process->rank(); });
  }

  Trees Write() && {
    std::vector<Member> strays;
    for (const Member& rank : ranks_) {
      if (rank.process->rank() != kNoRank) owned_.insert(helpers_.extract(rank.process->rank()));
    }
    for (const auto& [rank, members] : helpers_) {
      strays.insert(strays.end(), members.begin(), members.end());
    }
    Trees trees = Forest(ranks_, kMostRankStacks);
    Append(Forest(strays, kMostOtherStacks), trees);
    return trees;
  }

 private:
  // The recursion is as deep as there are groups, and those are capped.
  // NOLINTBEGIN(misc-no-recursion)
  Trees Forest(const std::vector<Member>& members, size_t most_stacks) {
    const StackGroups groups = GroupByStack(members, most_stacks);
    std::vector<const Members*> shown;
    shown.reserve(groups.shown.size());
    for (const Members& group : groups.shown) shown.push_back(&group);
    // The more branches there are, the less may hang from each.
    const size_t most_hanging = std::clamp<size_t>(
        4 * most_stacks / std::max<size_t>(1, shown.size()), 2, kMostOtherStacks);
    Trees trees;
    for (const Branch& branch : Split(shown, 0)) trees.push_back(Tree(branch, 0, most_hanging));
    if (!groups.left_out.empty()) {
      trees.emplace_back().set_who(absl::StrCat(MembersText(groups.left_out), ": ",
                                                groups.stacks_left_out,
                                                " more stacks, kept in the .json file"));
    }
    return trees;
  }

  v1::StackBranch Tree(const Branch& branch, int depth, size_t most_hanging) {
    std::vector<const v1::Frame*> shared;
    for (; const v1::Frame* frame = FrameAt(*branch.groups[0], depth); ++depth) {
      const auto agrees = [&](const Members* group) {
        const v1::Frame* theirs = FrameAt(*group, depth);
        return theirs != nullptr && SameFrame(*frame, *theirs);
      };
      if (!std::ranges::all_of(branch.groups, agrees)) break;
      shared.push_back(frame);
    }
    const bool leaf = branch.groups.size() == 1;
    v1::StackBranch tree;
    tree.set_who(MembersText(branch.members));
    for (v1::StackLine& line : FrameLines(shared, leaf)) *tree.add_lines() = std::move(line);
    Trees children;
    if (leaf) {
      tree.set_blame(BlameText(branch.members));
      if (shared.empty())
        tree.add_lines()->set_text(depth == 0 ? "(no stack)" : "(no deeper call)");
      for (const std::string& wait : WaitLines(branch.members)) tree.add_lines()->set_text(wait);
      if (branch.members[0].main) children = Hanging(branch.members, most_hanging);
    } else {
      for (const Branch& child : Split(branch.groups, depth)) {
        children.push_back(Tree(child, depth, most_hanging));
      }
    }
    for (v1::StackBranch& child : children) *tree.add_branches() = std::move(child);
    return tree;
  }

  // The other threads of these processes, and the workers of those that are ranks.
  Trees Hanging(const Members& mains, size_t most_stacks) {
    std::vector<Member> threads;
    std::vector<Member> workers;
    for (const Member& main : mains) {
      for (const v1::ThreadStack& thread : main.process->threads()) {
        if (&thread != main.thread) threads.push_back({main.process, &thread, main.culprit, false});
      }
      if (main.process->role() != role::kRank) continue;
      if (const auto own = owned_.extract(main.process->rank())) {
        workers.insert(workers.end(), own.mapped().begin(), own.mapped().end());
      }
    }
    Trees trees = Forest(threads, most_stacks);
    Append(Forest(workers, most_stacks), trees);
    for (v1::StackBranch& tree : trees) tree.set_beside(true);
    return trees;
  }
  // NOLINTEND(misc-no-recursion)

  std::vector<Member> ranks_;
  // The processes that are not ranks, by their owner's rank. Those whose owner is in the incident
  // move to owned_, and leave it when they are written.
  std::map<int, Members> helpers_;
  std::map<int, Members> owned_;
};

std::string SourceText(const std::string& source) {
  if (source == stack_source::kAttached) return "only its C and C++ frames could be read.";
  if (source == stack_source::kOwnDump) return "from the process's own dump.";
  if (source == stack_source::kTraceback) return "from the traceback that it ended with.";
  if (source == stack_source::kLastCallSite) {
    return "only its last call site is known, and it may have moved on.";
  }
  if (source == stack_source::kNone || source.empty()) return "no stack could be taken.";
  return absl::StrCat("from ", source, ".");
}

std::vector<std::string> SourceNotes(const v1::Incident& incident) {
  constexpr size_t kMostNotes = 16;
  std::map<std::pair<std::string, std::string>, Members> by_source;
  for (const v1::ProcessStacks& process : incident.processes()) {
    if (process.source() == stack_source::kAttached && process.source_note().empty()) continue;
    std::pair key(process.source(), process.source_note());
    // Notes that name a pid would otherwise give each process its own line.
    if (by_source.size() >= kMostNotes && !by_source.contains(key)) key.second.clear();
    by_source[key].push_back({&process, &MainThread(process), false, true});
  }
  std::vector<std::string> notes;
  for (const auto& [key, members] : by_source) {
    const auto& [source, note] = key;
    std::string text = absl::StrCat(Capitalized(MembersText(members)), ": ", SourceText(source));
    if (!note.empty()) absl::StrAppend(&text, " Why: ", note, note.ends_with('.') ? "" : ".");
    notes.push_back(std::move(text));
  }
  return notes;
}

Lines TreeLines(const v1::StackBranch& tree) {  // NOLINT(misc-no-recursion): as TreeWriter.
  Lines lines = {tree.blame().empty() ? tree.who() : tree.who() + "  <-- " + tree.blame()};
  for (const v1::StackLine& line : tree.lines()) {
    lines.push_back((line.has_place() ? "  > " : "    ") + line.text());
  }
  for (const v1::StackBranch& branch : tree.branches()) {
    const Lines child = TreeLines(branch);
    const char* rail = &branch == &*tree.branches().rbegin() ? "     " : "  |  ";
    for (const std::string& line : child) {
      lines.push_back((&line == &child.front() ? "  +- " : rail) + line);
    }
  }
  return lines;
}

}  // namespace

v1::StackForest MergeStacks(const v1::Incident& incident) {
  v1::StackForest forest;
  for (v1::StackBranch& tree : TreeWriter(incident).Write()) *forest.add_trees() = std::move(tree);
  for (const std::string& note : SourceNotes(incident)) forest.add_notes(note);
  *forest.mutable_sources() = incident.sources();
  return forest;
}

Lines StackTree(const v1::Incident& incident) {
  Lines lines;
  for (const v1::StackBranch& tree : TreeWriter(incident).Write()) {
    lines.emplace_back();
    for (const std::string& line : TreeLines(tree)) lines.push_back("  " + line);
  }
  return lines;
}

Lines StackSources(const v1::Incident& incident) {
  Lines lines;
  for (const std::string& note : SourceNotes(incident)) {
    std::ranges::move(Wrap(note, "  - ", "    "), std::back_inserter(lines));
  }
  return lines;
}

}  // namespace hangdog::render
