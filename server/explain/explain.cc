// The last step of reading a log: tell causes from their echoes, and put them in order.
#include "server/explain/explain.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/match.h"
#include "server/explain/collector.h"
#include "server/explain/log_reader.h"

namespace hangdog::explain {
namespace {

using signatures::Cause;
using signatures::SignatureOf;
using signatures::Stage;

Stage StageOf(const Failure& failure) {
  if (!failure.fatal) return Stage::kEcho;
  if (failure.signature != nullptr) return failure.signature->stage;
  return failure.crash.has_value() ? Stage::kExhaustion : Stage::kFailure;
}

class CauseFinder {
 public:
  explicit CauseFinder(Evidence evidence) : evidence_(std::move(evidence)) {
    result_.line_count = evidence_.line_count;
    result_.hangdogs_line = evidence_.hangdogs_line;
    for (auto& [cause, error] : evidence_.errors) {
      Failure& known = known_[cause] = std::move(error.failure);
      for (const Label& label : error.reporters) known.ranks.insert(RankOf(label));
      known.ranks.erase(kNoRank);
      if (SignatureOf(cause).stage >= Stage::kWaiting) {
        victims_.insert(known.ranks.begin(), known.ranks.end());
      }
      if (!known.fatal) result_.survived.push_back(known.quote);
    }
    const auto last = std::ranges::max_element(
        evidence_.crashes, {}, [](const auto& entry) { return entry.second.position; });
    if (last != evidence_.crashes.end()) result_.last_crash = last->second;
  }

  Explanation Find() && {
    FoldConsequences();
    // The lost connections were then asked for.
    if (evidence_.interrupted && !HasKnown(Stage::kMistake, Stage::kWaiting)) {
      known_.erase(Cause::kPeerLost);
    }
    exit_ = FirstExit();
    AddCrashes();
    AddAbruptEnd();
    AddExit();
    // What the job survived is worth a mention only beside a failure.
    if (causes_.empty() && !HasKnown(Stage::kMistake, Stage::kEcho)) return std::move(result_);
    AddKnownErrors();
    std::ranges::stable_sort(causes_, {}, [](const Failure& failure) {
      return std::pair(StageOf(failure), failure.quote.first);
    });
    for (Failure& cause : causes_) {
      cause.secondary = cause.fatal && StageOf(cause) > StageOf(causes_[0]);
    }
    result_.causes = std::move(causes_);
    return std::move(result_);
  }

 private:
  int RankOf(const Label& label) const {
    return label.rank == kNoRank && evidence_.tasks_are_ranks ? label.task : label.rank;
  }

  bool Has(Cause cause) const { return known_.contains(cause) && known_.at(cause).fatal; }

  std::vector<Cause> KnownIn(Stage first, Stage last) const {
    std::vector<Cause> causes;
    for (const auto& [cause, known] : known_) {
      const Stage stage = SignatureOf(cause).stage;
      if (known.fatal && stage >= first && stage <= last) causes.push_back(cause);
    }
    return causes;
  }
  bool HasKnown(Stage first, Stage last) const { return !KnownIn(first, last).empty(); }

  // Puts `effect` down to the first of `causes` that the log has.
  void Fold(Cause effect, std::initializer_list<Cause> causes) {
    const auto* const cause = std::ranges::find_if(causes, [&](Cause c) { return Has(c); });
    if (!known_.contains(effect) || cause == causes.end()) return;
    const Failure folded = std::move(known_.extract(effect).mapped());
    Failure& into = known_[*cause];
    into.consequences.push_back(folded.quote);
    if (into.ranks.empty()) into.ranks = folded.ranks;
    if (into.frames.empty()) into.frames = folded.frames;
  }

  void FoldConsequences() {
    using enum Cause;
    // Windows refuses memory at the commit limit, however much RAM is free.
    if (Has(kHostOutOfMemory) && evidence_.errors[kHostOutOfMemory].on_windows &&
        !Has(kCommitLimit)) {
      known_[kCommitLimit] = std::move(known_.extract(kHostOutOfMemory).mapped());
      known_[kCommitLimit].likely = true;
    }
    Fold(kHostOutOfMemory, {kCommitLimit});
    Fold(kWorkerDied, {kShmExhausted, kCommitLimit, kHostOutOfMemory, kMissingMainGuard,
                       kUnpicklable, kWorkerException});
    const auto in_worker = [](const auto& entry) { return entry.second.in_worker; };
    const auto own_error = std::ranges::find_if(evidence_.crashes, in_worker);
    if (!Has(kWorkerException) || own_error == evidence_.crashes.end()) {
      Fold(kWorkerException,
           {kShmExhausted, kCommitLimit, kHostOutOfMemory, kGpuOutOfMemory, kUnpicklable});
      return;
    }
    Failure& worker = known_[kWorkerException];
    const Crash& crash = worker.crash.emplace(own_error->second);
    worker.frames.insert(worker.frames.begin(), crash.frames.begin(), crash.frames.end());
    std::erase_if(evidence_.crashes, in_worker);
  }

  // The launcher's first failure, unless that was only a victim's.
  std::optional<Exit> FirstExit() const {
    const std::optional<Exit>& exit = evidence_.first_exit;
    if (evidence_.interrupted) return std::nullopt;
    if (!exit.has_value()) return evidence_.signal_exit;
    const bool timed_out = HasKnown(Stage::kWaiting, Stage::kWaiting);
    // An exception gives 1 and NCCL's watchdog aborts, so without labels those may be a victim's.
    const bool like_a_victim = exit->code == 1 || exit->signal == "SIGABRT";
    const bool unlabelled_echo = Has(Cause::kPeerLost) && victims_.empty();
    if (victims_.contains(exit->rank) || (like_a_victim && (timed_out || unlabelled_echo))) {
      // After a timeout it is the launcher that kills what is left.
      return timed_out ? std::nullopt : evidence_.signal_exit;
    }
    return exit;
  }

  // Whether this exception ended a rank, and was not itself a consequence.
  bool IsCause(const Label& writer, const Crash& crash) const {
    const int rank = RankOf(writer);
    if (victims_.contains(rank)) return false;
    for (const auto& [cause, known] : known_) {
      if (known.fatal && known.ranks.contains(rank)) return false;
    }
    // Torch labels a traceback only if nothing caught the exception.
    if (writer.rank != kNoRank) return true;
    if (HasKnown(Stage::kMistake, Stage::kFailure) || evidence_.interrupted) return false;
    if (exit_.has_value()) {
      return exit_->code == 1 && (rank == kNoRank || exit_->rank == kNoRank || rank == exit_->rank);
    }
    // An exception long before the echo was handled.
    constexpr int64_t kNear = 64 << 10;
    return Has(Cause::kPeerLost) && !HasKnown(Stage::kWaiting, Stage::kWaiting) &&
           std::abs(known_.at(Cause::kPeerLost).quote.first - crash.position) < kNear;
  }

  // The exceptions of one type are one cause.
  void AddCrashes() {
    std::map<Position, std::pair<int, const Crash*>> in_order;
    for (const auto& [writer, crash] : evidence_.crashes) {
      if (IsCause(writer, crash)) {
        in_order[crash.position] = {RankOf(writer), &crash};
      } else if (RankOf(writer) == kNoRank) {
        result_.other_crash = crash;
      }
    }
    std::map<std::string, Failure> by_type;
    for (auto [position, entry] : in_order) {
      auto [rank, crash] = entry;
      Failure& failure = by_type[crash->type];
      if (!failure.crash || (failure.crash->message.empty() && !crash->message.empty())) {
        failure.crash = *crash;
        failure.frames = crash->frames;
      }
      if (rank == kNoRank && exit_.has_value()) rank = exit_->rank;
      if (rank != kNoRank) failure.ranks.insert(rank);
      failure.quote.Add(position, crash->line);
    }
    for (auto& [type, failure] : by_type) {
      failure.kind = kind::kRankCrashed;
      failure.fatal = true;
      failure.quote.text = type;
      causes_.push_back(std::move(failure));
    }
  }

  void AddAbruptEnd() {
    const AbruptEnd& signs = evidence_.abrupt_end;
    const bool allocated = signs.large_allocations.count > 0;
    const bool rank_killed = exit_.has_value() && exit_->signal == "SIGKILL";
    const bool worker_killed = Has(Cause::kWorkerDied) &&
                               absl::StrContains(known_[Cause::kWorkerDied].quote.text, "Killed");
    const bool ended = signs.final_message.count > 0;
    if (Has(Cause::kHostOutOfMemory) || !(ended || (allocated && (rank_killed || worker_killed)))) {
      return;
    }
    // After another failure, it is more likely a person or a scheduler who killed the job.
    if (!allocated && (HasKnown(Stage::kMistake, Stage::kWaiting) || !causes_.empty())) return;
    Failure& failure = causes_.emplace_back(
        Failure{.kind = kind::kHostOutOfMemory,
                .signature = &SignatureOf(Cause::kHostOutOfMemory),
                .quote = allocated ? signs.large_allocations : signs.final_message,
                .fatal = true,
                .likely = true,
                .abrupt_end = signs});
    // It takes its place among the causes by when the job ended.
    if (ended) failure.quote.first = signs.final_message.first;
    if (rank_killed) AttributeExit(*std::exchange(exit_, std::nullopt), failure);
  }

  static void AttributeExit(const Exit& exit, Failure& failure) {
    failure.exit = exit;
    if (exit.rank != kNoRank) failure.ranks.insert(exit.rank);
  }

  // An exit is a cause of its own only if nothing else explains it.
  void AddExit() {
    if (!exit_.has_value()) return;
    const bool by_error = exit_->signal.empty() || exit_->signal == "SIGABRT";
    std::vector<Cause> fitting = KnownIn(Stage::kMistake, Stage::kFailure);
    std::erase_if(fitting, [&](Cause cause) {
      const bool fits_signal = (exit_->signal == "SIGKILL" && cause == Cause::kHostOutOfMemory) ||
                               (exit_->signal == "SIGBUS" && cause == Cause::kShmExhausted);
      return !by_error && !fits_signal;
    });
    if (fitting.size() == 1 && known_[fitting[0]].ranks.empty() && exit_->rank != kNoRank) {
      AttributeExit(*exit_, known_[fitting[0]]);
    }
    if (!fitting.empty() || (by_error && !causes_.empty())) return;
    Failure& failure = causes_.emplace_back(Failure{
        .kind = exit_->signal.empty() ? kind::kRankExited : kind::kRankCrashed, .fatal = true});
    failure.quote.Add(exit_->position, exit_->line);
    AttributeExit(*exit_, failure);
  }

  void AddKnownErrors() {
    if (Has(Cause::kPeerLost) && (!causes_.empty() || HasKnown(Stage::kMistake, Stage::kWaiting))) {
      result_.echo = known_.extract(Cause::kPeerLost).mapped().quote;
    }
    for (auto& [cause, known] : known_) {
      const signatures::Signature& signature = SignatureOf(cause);
      if (!known.fatal && signature.stage != Stage::kExhaustion) continue;
      known.kind = signature.kind;
      known.signature = &signature;
      // Whoever notices that the ranks differ need not be the one that does.
      known.blameless = signature.stage >= Stage::kWaiting || cause == Cause::kSizeMismatch;
      causes_.push_back(std::move(known));
    }
  }

  Evidence evidence_;
  std::map<Cause, Failure> known_;
  // The ranks that report a timeout or a lost peer.
  std::set<int> victims_;
  std::optional<Exit> exit_;
  std::vector<Failure> causes_;
  Explanation result_;
};

}  // namespace

Explanation Explain(std::istream& log) {
  LogReader reader(log);
  if (const FileType type = reader.DetectFileType(); type != FileType::kText) return {type};
  Collector collector;
  while (!reader.done()) collector.Add(reader.Read());
  if (log.bad()) return {FileType::kUnreadable};
  return CauseFinder(collector.Finish()).Find();
}

}  // namespace hangdog::explain
