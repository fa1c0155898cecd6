#include "server/render/stack_tree.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/text/format.h"
#include "proto/util/vocabulary.h"
#include "server/render/stack_lines.h"

namespace hangdog::render {
namespace {

constexpr size_t kMaxRankStacks = 32;
constexpr size_t kMaxOtherStacks = 12;

using Trees = google::protobuf::RepeatedPtrField<v1::StackBranch>;

// One thread. It points into the incident.
struct Thread {
  const v1::ProcessStacks* process;
  const v1::ThreadStack* thread;
  // Its rank is to blame.
  bool culprit;
  // It stands for its process.
  bool main;
};

// Never empty.
using Threads = std::vector<Thread>;

// Culprits before the others, then the fewer before the more.
bool MoreRelevant(const Threads& a, const Threads& b) {
  const auto key = [](const Threads& members) {
    return std::pair(std::ranges::none_of(members, &Thread::culprit), members.size());
  };
  return key(a) < key(b);
}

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

struct StackGroups {
  // Those of one group have the same frames. The most relevant group is first.
  std::vector<Threads> shown;
  std::vector<Thread> left_out;
  size_t stacks_left_out = 0;
};

// Keeps at most `max_groups`, which is 2 or more: the most relevant, and the largest to compare
// them with.
StackGroups GroupByStack(const std::vector<Thread>& members, size_t max_groups) {
  std::vector<Threads> groups;
  std::unordered_map<const v1::ThreadStack*, size_t, StackHash, SameStack> places;
  for (const Thread& member : members) {
    const auto [place, is_new] = places.try_emplace(member.thread, groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(member);
  }
  std::ranges::stable_sort(groups, MoreRelevant);
  StackGroups result;
  const size_t largest = std::max<size_t>(1, max_groups / 4);
  for (size_t i = 0; i < groups.size(); ++i) {
    if (i < max_groups - largest || i + largest >= groups.size()) {
      result.shown.push_back(std::move(groups[i]));
    } else {
      result.left_out.insert(result.left_out.end(), groups[i].begin(), groups[i].end());
      ++result.stacks_left_out;
    }
  }
  return result;
}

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

std::string ThreadNames(const Threads& members) {
  constexpr size_t kMaxNames = 3;
  std::set<std::string> names;
  for (const Thread& member : members) {
    if (!member.thread->name().empty()) names.insert(member.thread->name());
  }
  if (members.size() == 1) {
    if (!names.empty()) return "thread " + *names.begin();
    const int id = members[0].thread->id();
    return id == 0 ? "a thread" : absl::StrCat("thread ", id);
  }
  std::string text = absl::StrCat(members.size(), " threads");
  if (names.empty()) return text;
  const auto end = std::ranges::next(names.begin(), kMaxNames, names.end());
  return absl::StrCat(text, " (", absl::StrJoin(names.begin(), end, ", "),
                      end == names.end() ? ")" : ", ...)");
}

// "ranks 1-3", "rank 0 (pid 12 on node1)", "8 workers of ranks 0-3", "thread uploader of rank 2".
std::string ThreadsText(const Threads& members) {
  std::map<std::pair<bool, std::string>, std::set<const v1::ProcessStacks*>> by_role;
  for (const Thread& member : members) {
    by_role[{member.process->rank() == kNoRank, member.process->role()}].insert(member.process);
  }
  const bool main = members[0].main;
  std::vector<std::string> parts;
  parts.reserve(by_role.size());
  for (const auto& [role, processes] : by_role) parts.push_back(ProcessesText(processes, main));
  const std::string text = absl::StrJoin(parts, " and ");
  return Sanitized(main ? text : absl::StrCat(ThreadNames(members), " of ", text));
}

// Groups whose stacks begin alike.
struct Branch {
  std::vector<const Threads*> groups;
  Threads members;
};

// The frame at `depth` from the outermost, or null past the innermost.
const v1::Frame* FrameAt(const Threads& group, int depth) {
  const auto& frames = group[0].thread->frames();
  return depth < frames.size() ? &frames[frames.size() - 1 - depth] : nullptr;
}

std::vector<Branch> Split(const std::vector<const Threads*>& groups, int depth) {
  std::vector<Branch> branches;
  for (const Threads* group : groups) {
    const v1::Frame* frame = FrameAt(*group, depth);
    auto branch = std::ranges::find_if(branches, [&](const Branch& other) {
      const v1::Frame* theirs = FrameAt(*other.groups[0], depth);
      return frame != nullptr && theirs != nullptr && SameFrame(*frame, *theirs);
    });
    if (branch == branches.end()) branch = branches.emplace(branches.end());
    branch->groups.push_back(group);
    branch->members.insert(branch->members.end(), group->begin(), group->end());
  }
  std::ranges::stable_sort(branches, MoreRelevant, &Branch::members);
  return branches;
}

const v1::ThreadStack& MainThread(const v1::ProcessStacks& process) {
  if (process.threads().empty()) return v1::ThreadStack::default_instance();
  const auto main = std::ranges::find_if(process.threads(), &v1::ThreadStack::main);
  return main == process.threads().end() ? process.threads(0) : *main;
}

std::string BlameText(const Threads& members) {
  std::vector<int> ranks;
  for (const auto& [process, thread, culprit, main] : members) {
    if (culprit && main && process->role() == role::kRank) ranks.push_back(process->rank());
  }
  if (ranks.empty()) return "";
  return ranks.size() == members.size() ? "to blame" : "to blame: " + RanksText(ranks);
}

Lines WaitLines(const Threads& members) {
  constexpr size_t kMaxWaits = 6;
  std::map<std::string, Threads> by_wait;
  for (const Thread& member : members) {
    std::string wait = member.thread->waits_for();
    if (wait.empty()) continue;
    const std::string pid = absl::StrCat("pid ", member.thread->waits_for_pid());
    if (member.thread->waits_for_pid() != 0 && wait.find(pid) == std::string::npos) {
      absl::StrAppend(&wait, " (", pid, ")");
    }
    by_wait[wait].push_back(member);
  }
  std::vector<std::pair<std::string, Threads>> waits(by_wait.begin(), by_wait.end());
  std::ranges::stable_sort(waits, MoreRelevant, &std::pair<std::string, Threads>::second);
  Lines lines;
  for (const auto& [wait, waiters] : waits) {
    if (lines.size() == kMaxWaits) {
      lines.push_back(absl::StrCat("... and ", waits.size() - kMaxWaits, " more waits"));
      break;
    }
    const std::string who = waiters.size() == members.size() ? "" : ThreadsText(waiters) + ": ";
    lines.push_back(absl::StrCat(who, "waits for ", Sanitized(wait)));
  }
  return lines;
}

class TreeWriter {
 public:
  explicit TreeWriter(const v1::Incident& incident) {
    const std::set<int> culprits(incident.culprit_ranks().begin(), incident.culprit_ranks().end());
    for (const v1::ProcessStacks& process : incident.processes()) {
      const Thread member = {&process, &MainThread(process), culprits.contains(process.rank()),
                             true};
      if (process.role() == role::kRank) {
        ranks_.push_back(member);
      } else {
        helpers_[process.rank()].push_back(member);
      }
    }
    std::ranges::stable_sort(ranks_, {}, [](const Thread& rank) { return rank.process->rank(); });
  }

  Trees Write() && {
    std::vector<Thread> unowned;
    for (const Thread& rank : ranks_) {
      if (rank.process->rank() != kNoRank) owned_.insert(helpers_.extract(rank.process->rank()));
    }
    for (const auto& [rank, members] : helpers_) {
      unowned.insert(unowned.end(), members.begin(), members.end());
    }
    Trees trees;
    AddTrees(ranks_, kMaxRankStacks, trees);
    AddTrees(unowned, kMaxOtherStacks, trees);
    return trees;
  }

 private:
  // The recursion is as deep as there are groups, and those are capped.
  // NOLINTBEGIN(misc-no-recursion)
  void AddTrees(const std::vector<Thread>& members, size_t max_stacks, Trees& trees) {
    const StackGroups groups = GroupByStack(members, max_stacks);
    std::vector<const Threads*> shown;
    shown.reserve(groups.shown.size());
    for (const Threads& group : groups.shown) shown.push_back(&group);
    // The more branches there are, the less may hang from each.
    const size_t max_side_stacks =
        std::clamp<size_t>(4 * max_stacks / std::max<size_t>(1, shown.size()), 2, kMaxOtherStacks);
    for (const Branch& branch : Split(shown, 0)) trees.Add(Tree(branch, 0, max_side_stacks));
    if (!groups.left_out.empty()) {
      trees.Add()->set_who(absl::StrCat(ThreadsText(groups.left_out), ": ", groups.stacks_left_out,
                                        " more stacks, kept in the .json file"));
    }
  }

  v1::StackBranch Tree(const Branch& branch, int depth, size_t max_side_stacks) {
    std::vector<const v1::Frame*> shared;
    for (; const v1::Frame* frame = FrameAt(*branch.groups[0], depth); ++depth) {
      const auto agrees = [&](const Threads* group) {
        const v1::Frame* theirs = FrameAt(*group, depth);
        return theirs != nullptr && SameFrame(*frame, *theirs);
      };
      if (!std::ranges::all_of(branch.groups, agrees)) break;
      shared.push_back(frame);
    }
    const bool leaf = branch.groups.size() == 1;
    v1::StackBranch tree;
    tree.set_who(ThreadsText(branch.members));
    for (v1::StackLine& line : FrameLines(shared, leaf)) *tree.add_lines() = std::move(line);
    if (leaf) {
      tree.set_blame(BlameText(branch.members));
      const char* const no_frames = depth == 0 ? "(no stack)" : "(no deeper call)";
      if (shared.empty()) tree.add_lines()->set_text(no_frames);
      for (const std::string& wait : WaitLines(branch.members)) tree.add_lines()->set_text(wait);
      if (branch.members[0].main) {
        *tree.mutable_branches() = SideBranches(branch.members, max_side_stacks);
      }
    } else {
      for (const Branch& child : Split(branch.groups, depth)) {
        *tree.add_branches() = Tree(child, depth, max_side_stacks);
      }
    }
    return tree;
  }

  // The other threads of these processes, and the workers of those that are ranks.
  Trees SideBranches(const Threads& mains, size_t max_stacks) {
    std::vector<Thread> threads;
    std::vector<Thread> workers;
    for (const Thread& main : mains) {
      for (const v1::ThreadStack& thread : main.process->threads()) {
        if (&thread != main.thread) threads.push_back({main.process, &thread, main.culprit, false});
      }
      if (main.process->role() != role::kRank) continue;
      if (const auto own = owned_.extract(main.process->rank())) {
        workers.insert(workers.end(), own.mapped().begin(), own.mapped().end());
      }
    }
    Trees trees;
    AddTrees(threads, max_stacks, trees);
    AddTrees(workers, max_stacks, trees);
    for (v1::StackBranch& tree : trees) tree.set_beside(true);
    return trees;
  }
  // NOLINTEND(misc-no-recursion)

  std::vector<Thread> ranks_;
  // The processes that are not ranks, by their owner's rank. Those whose owner is in the incident
  // move to owned_, and leave it when they are written.
  std::map<int, Threads> helpers_;
  std::map<int, Threads> owned_;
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
  constexpr size_t kMaxNotes = 16;
  std::map<std::pair<std::string, std::string>, Threads> by_source;
  for (const v1::ProcessStacks& process : incident.processes()) {
    if (process.source() == stack_source::kAttached && process.source_note().empty()) continue;
    std::pair key(process.source(), process.source_note());
    // Notes that name a pid would otherwise give each process its own line.
    if (by_source.size() >= kMaxNotes && !by_source.contains(key)) key.second.clear();
    by_source[key].push_back({&process, &MainThread(process), false, true});
  }
  std::vector<std::string> notes;
  for (const auto& [key, members] : by_source) {
    const auto& [source, note] = key;
    std::string text = absl::StrCat(Capitalized(ThreadsText(members)), ": ", SourceText(source));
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
  *forest.mutable_trees() = TreeWriter(incident).Write();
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
  for (const std::string& note : SourceNotes(incident)) Append(Wrap(note, "  - ", "    "), lines);
  return lines;
}

}  // namespace hangdog::render
