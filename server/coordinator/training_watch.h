// Turns the findings about one training, look after look, into incidents: one for each fault.
#ifndef HANGDOG_SERVER_COORDINATOR_TRAINING_WATCH_H_
#define HANGDOG_SERVER_COORDINATOR_TRAINING_WATCH_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/coordinator/interruption.h"
#include "server/coordinator/outbox.h"
#include "server/coordinator/sighting.h"
#include "server/diagnosis/diagnose.h"

namespace hangdog::coordinator {

// What the watches of all of a job's trainings have in common.
struct Casebook {
  diagnosis::Options options;
  Outbox outbox;
};

class TrainingWatch {
 public:
  // `book` must outlive the watch.
  explicit TrainingWatch(Casebook& book) : book_(&book) {}

  void Look(const membership::Training& training, const Moment& now);
  void AddStacks(const std::string& host, const v1::StackReply& reply);
  bool verdict_pending() const { return trouble_ || corruption_ || exit_may_matter_; }

 private:
  struct Warning {
    int number = 0;
    std::vector<diagnosis::WaitKey> waits;
    // By SiteKey.
    std::set<std::string> sites;
    absl::Time began;
    absl::Time revised;
    bool lasting = false;
  };
  struct Verdict {
    int number = 0;
    std::string fault;
    absl::Time reported;
    // The job hung then; absent if it crashed instead.
    std::optional<absl::Time> hung;
    bool hopeless = false;
    // A rank has been seen to outlive the failure of a call.
    bool was_caught = false;
  };
  // What has been ended so far.
  struct Ended {
    std::vector<int> ranks;
    std::vector<int> launcher_pids;
    // Not only those that had crashed.
    bool all_ranks = false;
  };

  void CheckRecovery(const membership::Training& training,
                     const std::optional<diagnosis::Finding>& trouble, const Moment& now);
  void CheckVerdict(const membership::Training& training, const diagnosis::Finding* reported,
                    bool made_calls, const Moment& now);
  bool IsAnotherMatter(const diagnosis::Finding& finding) const;
  bool IsNews(const diagnosis::Finding& finding, const Moment& now) const;
  void ReportTrouble(const membership::Training& training, const diagnosis::Finding& finding,
                     const Moment& now);
  void ReportCorruption(const membership::Training& training, const diagnosis::Finding& finding,
                        const Moment& now);
  void End(const membership::Training& training, const diagnosis::IncidentStatus& standing,
           const Moment& now);
  std::string DescribeEnded(const Moment& now) const;

  Casebook* book_;
  std::optional<Sighting> trouble_;
  std::optional<Sighting> corruption_;
  std::optional<Warning> warning_;
  // One that stood when a host was lost, and is taken up again when that is back.
  std::optional<Warning> set_aside_;
  std::optional<int> corruption_number_;
  std::optional<Verdict> verdict_;
  bool exit_may_matter_ = false;
  Interruption interruption_;
  int64_t calls_ = 0;
  Ended ended_;
};

}  // namespace hangdog::coordinator

#endif  // HANGDOG_SERVER_COORDINATOR_TRAINING_WATCH_H_
