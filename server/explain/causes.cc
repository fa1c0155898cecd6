#include "server/explain/causes.h"

#include <algorithm>
#include <initializer_list>
#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/text/words.h"
#include "server/explain/incidents.h"

namespace hangdog::explain {
namespace {

using signatures::Cause;
using signatures::SignatureOf;
using signatures::Stage;

// A known cause with all that is put down to it.
struct Known {
  Tally tally;
  Ranks ranks;
  std::vector<std::string> notes;
  bool likely = false;
};

struct Entry {
  Stage stage;
  Position position;
  v1::Incident incident;
};

class Judge {
 public:
  explicit Judge(Findings findings) : findings_(std::move(findings)) {
    for (auto& [cause, tally] : findings_.tallies) {
      Known& known = known_[cause] = {std::move(tally)};
      for (const Label& label : known.tally.labels) known.ranks.insert(RankOf(label));
      known.ranks.erase(kNoRank);
      if (SignatureOf(cause).stage >= Stage::kWaiting) {
        victims_.insert(known.ranks.begin(), known.ranks.end());
      }
    }
  }

  v1::IncidentList Decide() && {
    FoldConsequences();
    // The lost connections were then asked for.
    if (findings_.interrupted && !HasKnown(Stage::kMistake, Stage::kWaiting)) {
      known_.erase(Cause::kPeerLost);
    }
    exit_ = FirstExit();
    AddCrashes();
    AddAbruptEnd();
    AddExit();
    return List();
  }

 private:
  int RankOf(const Label& label) const {
    return label.rank == kNoRank && findings_.tasks_are_ranks ? label.task : label.rank;
  }

  bool Has(Cause cause) const { return known_.contains(cause) && known_.at(cause).tally.fatal; }

  std::vector<Cause> KnownIn(Stage first, Stage last) const {
    std::vector<Cause> causes;
    for (const auto& [cause, known] : known_) {
      const Stage stage = SignatureOf(cause).stage;
      if (known.tally.fatal && stage >= first && stage <= last) causes.push_back(cause);
    }
    return causes;
  }
  bool HasKnown(Stage first, Stage last) const { return !KnownIn(first, last).empty(); }

  // Puts `effect` down to the first of `causes` that the log has.
  void Fold(Cause effect, std::initializer_list<Cause> causes) {
    const auto* const cause = std::ranges::find_if(causes, [&](Cause c) { return Has(c); });
    if (!known_.contains(effect) || cause == causes.end()) return;
    const Known folded = std::move(known_.extract(effect).mapped());
    Known& into = known_[*cause];
    into.notes.push_back(SightingsText(folded.tally.quote, folded.tally.seen) +
                         " That follows from this.");
    if (into.ranks.empty()) into.ranks = folded.ranks;
    if (into.tally.frames.empty()) into.tally.frames = folded.tally.frames;
  }

  void FoldConsequences() {
    using enum Cause;
    // Windows refuses memory at the commit limit, however much RAM is free.
    if (Has(kHostOutOfMemory) && known_[kHostOutOfMemory].tally.on_windows && !Has(kCommitLimit)) {
      known_[kCommitLimit] = std::move(known_.extract(kHostOutOfMemory).mapped());
      known_[kCommitLimit].likely = true;
    }
    Fold(kHostOutOfMemory, {kCommitLimit});
    Fold(kWorkerDied, {kShmExhausted, kCommitLimit, kHostOutOfMemory, kMissingMainGuard,
                       kUnpicklable, kWorkerException});
    for (auto crash = findings_.crashes.begin(); crash != findings_.crashes.end();) {
      if (!crash->second.in_worker || !Has(kWorkerException)) {
        ++crash;
        continue;
      }
      Known& worker = known_[kWorkerException];
      if (!worker_has_own_error_) {
        worker.notes.push_back(absl::StrCat("Its error was \"", CrashText(crash->second), "\"."));
        const std::vector<v1::Frame>& frames = crash->second.frames;
        worker.tally.frames.insert(worker.tally.frames.begin(), frames.begin(), frames.end());
      }
      worker_has_own_error_ = true;
      crash = findings_.crashes.erase(crash);
    }
    if (!worker_has_own_error_) {
      Fold(kWorkerException,
           {kShmExhausted, kCommitLimit, kHostOutOfMemory, kGpuOutOfMemory, kUnpicklable});
    }
  }

  // The launcher's first failure, unless that was only a victim's.
  std::optional<Exit> FirstExit() const {
    const std::optional<Exit>& exit = findings_.first_exit;
    if (findings_.interrupted) return std::nullopt;
    if (!exit.has_value()) return findings_.signal_exit;
    const bool timed_out = HasKnown(Stage::kWaiting, Stage::kWaiting);
    // An exception gives 1 and NCCL's watchdog aborts, so without labels those may be a victim's.
    const bool like_a_victim = exit->code == 1 || exit->signal == "SIGABRT";
    const bool unlabelled_echo = Has(Cause::kPeerLost) && victims_.empty();
    if (victims_.contains(exit->rank) || (like_a_victim && (timed_out || unlabelled_echo))) {
      // After a timeout it is the launcher that kills what is left.
      return timed_out ? std::nullopt : findings_.signal_exit;
    }
    return exit;
  }

  // Whether this exception ended a rank, and was not itself a consequence.
  bool IsCause(const Label& writer, const Crash& crash) const {
    const int rank = RankOf(writer);
    if (victims_.contains(rank)) return false;
    for (const auto& [cause, known] : known_) {
      if (known.tally.fatal && known.ranks.contains(rank)) return false;
    }
    // Torch labels a traceback only if nothing caught the exception.
    if (writer.rank != kNoRank) return true;
    if (HasKnown(Stage::kMistake, Stage::kFailure) || findings_.interrupted) return false;
    if (exit_.has_value()) {
      return exit_->code == 1 && (rank == kNoRank || exit_->rank == kNoRank || rank == exit_->rank);
    }
    // An exception long before the echo was handled.
    constexpr int64_t kNear = 64 << 10;
    return Has(Cause::kPeerLost) && !HasKnown(Stage::kWaiting, Stage::kWaiting) &&
           std::abs(known_.at(Cause::kPeerLost).tally.seen.first - crash.position) < kNear;
  }

  void AddCrashes() {
    struct Alike {
      const Crash* example = nullptr;
      Ranks ranks;
      Sightings seen;
    };
    std::map<Position, std::pair<int, const Crash*>> in_order;
    for (const auto& [writer, crash] : findings_.crashes) {
      if (IsCause(writer, crash)) {
        in_order[crash.position] = {RankOf(writer), &crash};
      } else if (RankOf(writer) == kNoRank) {
        aside_ =
            absl::StrCat("The log also has \"", CrashText(crash), "\" on line ", crash.line, ".");
      }
    }
    std::map<std::string, Alike> by_type;
    for (auto [position, entry] : in_order) {
      auto [rank, crash] = entry;
      Alike& alike = by_type[crash->type];
      if (alike.example == nullptr || (alike.example->message.empty() && !crash->message.empty())) {
        alike.example = crash;
      }
      if (rank == kNoRank && exit_.has_value()) rank = exit_->rank;
      if (rank != kNoRank) alike.ranks.insert(rank);
      alike.seen.Add(position, crash->line);
    }
    for (const auto& [type, alike] : by_type) {
      entries_.push_back({Stage::kExhaustion, alike.seen.first,
                          CrashIncident(*alike.example, alike.seen, alike.ranks)});
    }
  }

  void AddAbruptEnd() {
    const bool allocated = findings_.large_allocations.count > 0;
    const bool rank_killed = exit_.has_value() && exit_->signal == "SIGKILL";
    const bool worker_killed = Has(Cause::kWorkerDied) &&
                               absl::StrContains(known_[Cause::kWorkerDied].tally.quote, "Killed");
    const bool ended = findings_.abrupt_ends.count > 0;
    if (Has(Cause::kHostOutOfMemory) || !(ended || (allocated && (rank_killed || worker_killed)))) {
      return;
    }
    // After another failure, it is more likely a person or a scheduler who killed the job.
    if (!allocated && (HasKnown(Stage::kMistake, Stage::kWaiting) || !entries_.empty())) return;
    Ranks ranks;
    if (rank_killed && exit_->rank != kNoRank) ranks.insert(exit_->rank);
    v1::Incident incident = AbruptEndIncident(findings_, ranks);
    if (rank_killed) incident.add_evidence(ExitText(*std::exchange(exit_, std::nullopt)));
    const Sightings& seen = ended ? findings_.abrupt_ends : findings_.large_allocations;
    entries_.push_back({Stage::kExhaustion, seen.first, std::move(incident)});
  }

  // An exit is a cause of its own only if nothing else explains it.
  void AddExit() {
    if (!exit_.has_value()) return;
    const bool by_error = exit_->signal.empty() || exit_->signal == "SIGABRT";
    std::vector<Cause> causes = KnownIn(Stage::kMistake, Stage::kFailure);
    std::erase_if(causes, [&](Cause cause) {
      const bool fits_signal = (exit_->signal == "SIGKILL" && cause == Cause::kHostOutOfMemory) ||
                               (exit_->signal == "SIGBUS" && cause == Cause::kShmExhausted);
      return !by_error && !fits_signal;
    });
    if (causes.size() == 1 && known_[causes[0]].ranks.empty() && exit_->rank != kNoRank) {
      known_[causes[0]].ranks = {exit_->rank};
      known_[causes[0]].notes.push_back(ExitText(*exit_));
    }
    if (!causes.empty() || (by_error && !entries_.empty())) return;
    entries_.push_back({Stage::kFailure, exit_->position, ExitIncident(*exit_)});
  }

  v1::IncidentList List() {
    // What the job survived is worth a mention only beside a failure.
    if (entries_.empty() && !HasKnown(Stage::kMistake, Stage::kEcho)) return {};
    std::string echo;
    if (Has(Cause::kPeerLost) &&
        (!entries_.empty() || HasKnown(Stage::kMistake, Stage::kWaiting))) {
      const Tally lost = std::move(known_.extract(Cause::kPeerLost).mapped().tally);
      echo = SightingsText(lost.quote, lost.seen) + " That is an echo, not a cause.";
    }
    for (const auto& [cause, known] : known_) {
      const signatures::Signature& signature = SignatureOf(cause);
      if (!known.tally.fatal && signature.stage != Stage::kExhaustion) continue;
      v1::Incident incident = KnownIncident(signature, known.tally, known.ranks);
      incident.mutable_evidence()->Add(known.notes.begin(), known.notes.end());
      if (known.likely) MarkLikely(incident);
      entries_.push_back({known.tally.fatal ? signature.stage : Stage::kEcho,
                          known.tally.seen.first, std::move(incident)});
    }
    std::ranges::stable_sort(
        entries_, {}, [](const Entry& entry) { return std::tie(entry.stage, entry.position); });
    v1::IncidentList list;
    for (Entry& entry : entries_) {
      if (entry.stage > entries_[0].stage && entry.incident.severity() == severity::kFatal) {
        entry.incident.add_evidence("This may follow from the first cause: mend that first.");
      }
      *list.add_incidents() = std::move(entry.incident);
    }
    for (const std::string& note : {echo, aside_}) {
      if (!note.empty()) list.mutable_incidents(0)->add_evidence(note);
    }
    return list;
  }

  Findings findings_;
  std::map<Cause, Known> known_;
  // The ranks that report a timeout or a lost peer.
  Ranks victims_;
  bool worker_has_own_error_ = false;
  std::optional<Exit> exit_;
  std::vector<Entry> entries_;
  // An exception that is not taken for a cause.
  std::string aside_;
};

}  // namespace

v1::IncidentList Causes(Findings findings) { return Judge(std::move(findings)).Decide(); }

}  // namespace hangdog::explain
