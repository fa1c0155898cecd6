// What a rule finds.
#ifndef HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_FINDING_H_
#define HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_FINDING_H_

#include <compare>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "hangdog/v1/incident.pb.h"
#include "server/membership/training.h"

namespace hangdog::diagnosis {

// In seconds; infinity means never.
struct Options {
  double stall_after = 10;
  double busy_after = 30;
  double abort_after = std::numeric_limits<double>::infinity();
  bool observe_only = false;
  // 0 if the user has not said.
  int gpus_per_rank = 0;
  // How long a wait at a site is known to be harmless, by SiteKey.
  std::map<std::string, double> allowances;
  // From Finding.fault to the number of the fatal incident that has told of it.
  std::map<std::string, int> told_faults;
};

// One wait of one thread, which no later wait is equal to.
struct WaitKey {
  membership::ProcessKey process;
  int membership = 0;
  // Wait.id; 0 for the wait of a finished process to exit.
  int64_t id = 0;

  std::strong_ordering operator<=>(const WaitKey&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const WaitKey& key) {
    return Hash::combine(std::move(hash), key.process, key.membership, key.id);
  }
};

// A process whose stack should show the cause.
struct Suspect {
  membership::ProcessKey process;
  int rank = kNoRank;
  // For its row: "is idle".
  std::string state;
  // The threads that others wait for, if known.
  std::vector<int32_t> threads;
  // Python's frames will explain little.
  bool native = false;
};

struct Finding {
  // Without what stacks will add.
  v1::Incident incident;
  // The waits that it rests on.
  std::vector<WaitKey> waits;
  // Names a fault that is no wait, such as a death, in whichever training it shows.
  std::string fault;
  std::vector<Suspect> suspects;
  // Since the job hung.
  double seconds = 0;
  // The training cannot go on, so what remains of it may be ended.
  bool hopeless = false;
  // The user's --abort-after has run out, so it is ended even if it works.
  bool overdue = false;
  // It cannot be undone, so it is never marked as recovered.
  bool lasting = false;
  // A better explanation may still arrive.
  bool settling = false;

  bool fatal() const { return incident.severity() == severity::kFatal; }
};

WaitKey KeyOf(const membership::Member& member, const v1::Wait& wait);
std::string SiteKey(const v1::Frame& site);

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_FINDING_H_
