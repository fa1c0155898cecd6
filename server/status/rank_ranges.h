// The lists of ranks in overview.proto: "0-3,8,16-64:16".
#ifndef HANGDOG_SERVER_STATUS_RANK_RANGES_H_
#define HANGDOG_SERVER_STATUS_RANK_RANGES_H_

#include <string>
#include <vector>

namespace hangdog::status {

// Order and repeats do not matter.
std::string ToRanges(std::vector<int> ranks);

// Leaves out what cannot be read, and stops at about a million ranks.
std::vector<int> FromRanges(const std::string& ranges);

}  // namespace hangdog::status

#endif  // HANGDOG_SERVER_STATUS_RANK_RANGES_H_
