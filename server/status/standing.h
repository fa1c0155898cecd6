// How each rank of a training stands.
#ifndef HANGDOG_SERVER_STATUS_STANDING_H_
#define HANGDOG_SERVER_STATUS_STANDING_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "server/membership/training.h"
#include "server/status/holds.h"

namespace hangdog::status {

// The fields mean what those of RankSet in picture.proto do.
struct Standing {
  int rank = kNoRank;
  // Null if the rank is missing.
  const membership::Member* member = nullptr;
  std::string state;
  std::string detail;
  std::string call;
  std::string group;
  int64_t call_number = 0;
  double seconds = 0;
  const v1::Frame* place = &v1::Frame::default_instance();
  double cpu_cores = 0;
  double memory_bytes = 0;
  bool culprit = false;
  // For a rank that waits.
  std::optional<SettledWait> wait;
};

// By rank. `culprits` are in order.
std::vector<Standing> FindStandings(const membership::Training& training, const Holds& holds,
                                    const std::vector<int>& culprits);

v1::Place ToPlace(const v1::Frame& frame);

}  // namespace hangdog::status

#endif  // HANGDOG_SERVER_STATUS_STANDING_H_
