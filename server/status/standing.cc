#include "server/status/standing.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/text/words.h"
#include "server/status/states.h"
#include "server/wording/phrases.h"

namespace hangdog::status {
namespace {

using membership::Member;

// A short pause between two steps is no news.
constexpr double kIdleSeconds = 2;
constexpr int kLargestWorld = 1 << 20;

void PreferPlace(const v1::Frame& place, Standing& standing) {
  if (!place.file().empty()) standing.place = &place;
}

class Reader {
 public:
  explicit Reader(const Holds& holds) : holds_(holds) {
    for (const Hold& hold : holds.all) {
      awaited_.push_back(hold.awaited.empty() ? ""
                                              : (hold.needs_only_some ? "for one of " : "for ") +
                                                    RanksText(hold.awaited));
    }
  }

  Standing Read(const Member& member) {
    Standing standing{.rank = member.rank, .member = &member};
    standing.place = &member.process->last_seen();
    AddLastCall(member, standing);
    if (member.alive() && member.heard) AddUsage(member, standing);
    if (!ReadEnd(member, standing)) ReadLife(member, standing);
    return standing;
  }

 private:
  void SetCall(const v1::Group* group, const v1::Call& call, Standing& standing) {
    standing.call = wording::CallText(call);
    standing.call_number = call.number();
    if (group == nullptr) return;
    const auto [text, is_new] = group_texts_.try_emplace(GroupKey(*group));
    if (is_new) text->second = wording::GroupText(*group);
    standing.group = text->second;
  }

  // A report does not say which group's call came last, so the busiest group stands for all.
  void AddLastCall(const Member& member, Standing& standing) {
    const auto& groups = member.membership->groups();
    const auto busiest = std::ranges::max_element(groups, {}, &v1::Group::issued);
    if (busiest == groups.end() || busiest->calls().empty()) return;
    SetCall(&*busiest, *busiest->calls().rbegin(), standing);
    if (standing.place->file().empty()) standing.place = &busiest->calls().rbegin()->site();
  }

  static void AddUsage(const Member& member, Standing& standing) {
    standing.cpu_cores = member.process->cpu_cores();
    standing.memory_bytes = static_cast<double>(member.process->private_bytes());
    for (const v1::Process* worker : member.workers) {
      if (!worker->has_exit())
        standing.memory_bytes += static_cast<double>(worker->private_bytes());
    }
  }

  // Returns false if the rank is still in the training.
  static bool ReadEnd(const Member& member, Standing& standing) {
    const v1::Process& process = *member.process;
    const v1::Exit& exit = process.exit();
    standing.state = rank_state::kFailed;
    if (!member.current()) {
      standing.state = rank_state::kFinished;
      standing.detail = "in a later training";
    } else if (process.ending().has_exception()) {
      standing.detail = wording::ExceptionText(process.ending().exception());
      PreferPlace(diagnosis::UserFrame(process.ending().exception().frames()), standing);
    } else if (!exit.signal().empty()) {
      standing.detail = process.has_dismissed_seconds_ago() ? "told to end"
                        : exit.out_of_memory()              ? "killed for lack of memory"
                                                            : "died of " + exit.signal();
      PreferPlace(diagnosis::UserFrame(exit.frames()), standing);
    } else if (exit.code() != 0) {
      standing.detail = absl::StrCat("exited with status ", exit.code());
      PreferPlace(process.ending().site(), standing);
    } else if (!member.alive()) {
      standing.state = rank_state::kFinished;
      standing.detail = "exited";
      PreferPlace(process.ending().site(), standing);
    } else if (member.lost()) {
      standing.state = rank_state::kLost;
      standing.detail = "its host is silent";
      standing.seconds = member.silent_seconds;
    } else if (member.membership->phase() == v1::PHASE_LEFT) {
      standing.state = rank_state::kFinished;
      standing.detail = "has left the group";
    } else {
      return false;
    }
    return true;
  }

  void ReadWait(const Member& member, const SettledWait& settled, Standing& standing) {
    const v1::Wait& wait = *settled.wait;
    standing.state = rank_state::kWaiting;
    standing.detail = awaited_[settled.hold];
    standing.seconds = wait.seconds();
    standing.wait = settled;
    PreferPlace(wait.site(), standing);
    if (wait.kind() == v1::WAIT_KIND_CALL) {
      SetCall(diagnosis::GroupNamed(member, wait.group()), wait.call(), standing);
      return;
    }
    standing.call = wording::WaitText(wait);
    standing.call_number = 0;
    standing.group.clear();
  }

  void ReadLife(const Member& member, Standing& standing) {
    const v1::Activity& activity = member.activity();
    const auto wait = holds_.waits.find(&member);
    if (member.frozen()) {
      standing.state = rank_state::kFrozen;
      standing.detail = wording::ActivityText(activity, true);
      standing.seconds = activity.frozen_seconds();
      return;
    }
    if (wait != holds_.waits.end()) {
      ReadWait(member, wait->second, standing);
      return;
    }
    if (!member.arrived() || member.membership->phase() == v1::PHASE_JOINING) {
      standing.state = rank_state::kStarting;
    } else if (activity.idle_seconds() >= kIdleSeconds && !activity.partly_measured()) {
      standing.state = rank_state::kIdle;
      standing.seconds = activity.idle_seconds();
    } else {
      standing.state = rank_state::kWorking;
    }
    standing.detail =
        activity.in_debugger() ? "in a debugger" : member.process->expectation().label();
  }

  const Holds& holds_;
  // For each hold.
  std::vector<std::string> awaited_;
  std::map<std::string, std::string> group_texts_;
};

}  // namespace

std::vector<Standing> FindStandings(const membership::Training& training, const Holds& holds,
                                    const std::vector<int>& culprits) {
  Reader reader(holds);
  std::vector<Standing> standings;
  std::vector<bool> known(std::clamp(training.world_size, 0, kLargestWorld));
  for (const auto* members : {&training.members, &training.outsiders}) {
    for (const Member& member : *members) {
      if (member.rank < 0) continue;
      standings.push_back(reader.Read(member));
      if (std::cmp_less(member.rank, known.size())) known[member.rank] = true;
    }
  }
  for (int rank = 0; std::cmp_less(rank, known.size()); ++rank) {
    if (!known[rank]) standings.push_back({.rank = rank, .state = rank_state::kMissing});
  }
  if (!std::ranges::is_sorted(standings, {}, &Standing::rank)) {
    std::ranges::stable_sort(standings, {}, &Standing::rank);
  }
  for (Standing& standing : standings) {
    standing.culprit = std::ranges::binary_search(culprits, standing.rank);
  }
  return standings;
}

v1::Place ToPlace(const v1::Frame& frame) {
  v1::Place place;
  place.set_file(frame.file());
  place.set_line(frame.line());
  place.set_function(frame.function());
  return place;
}

}  // namespace hangdog::status
