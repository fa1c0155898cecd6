// Each of these adds one part to a picture, within a bound on its size.
#ifndef HANGDOG_SERVER_STATUS_PARTS_H_
#define HANGDOG_SERVER_STATUS_PARTS_H_

#include <vector>

#include "server/membership/training.h"
#include "server/status/holds.h"
#include "server/status/standing.h"

namespace hangdog::status {

// Adds the sets and the details. Returns the index of each standing's set.
std::vector<int> AddRankSets(const std::vector<Standing>& standings, v1::Picture& picture);

void AddWaitEdges(const std::vector<Standing>& standings, const std::vector<int>& set_of,
                  const Holds& holds, v1::Picture& picture);

void AddTimelines(const membership::Training& training, const Holds& holds, v1::Picture& picture);

void AddStragglers(const membership::Training& training, v1::Picture& picture);

// Adds the hosts and the GPUs.
void AddPlacements(const std::vector<Standing>& standings, v1::Picture& picture);

void AddMemory(const std::vector<const v1::WatchRequest*>& hosts, v1::Picture& picture);

// The members that have a group, each with its side of it.
struct GroupSide {
  const membership::Member* member = nullptr;
  const v1::Group* group = nullptr;
};
std::vector<std::vector<GroupSide>> SidesOfGroups(const membership::Training& training);

// Rounded to three decimals, which keeps JSON short.
double Rounded(double value);

}  // namespace hangdog::status

#endif  // HANGDOG_SERVER_STATUS_PARTS_H_
