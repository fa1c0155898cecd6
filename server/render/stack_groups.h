// Sorts threads into groups that have the same stack, and names the groups.
#ifndef HANGDOG_SERVER_RENDER_STACK_GROUPS_H_
#define HANGDOG_SERVER_RENDER_STACK_GROUPS_H_

#include <cstddef>
#include <string>
#include <vector>

#include "hangdog/v1/incident.pb.h"

namespace hangdog::render {

// One thread. It points into the incident.
struct Member {
  const v1::ProcessStacks* process;
  const v1::ThreadStack* thread;
  // Its rank is to blame.
  bool culprit;
  // It stands for its process.
  bool main;
};

// Never empty.
using Members = std::vector<Member>;

// Culprits before the others, then the fewer before the more.
bool Odder(const Members& a, const Members& b);

struct StackGroups {
  // Those of one group have the same frames. The oddest group is first.
  std::vector<Members> shown;
  std::vector<Member> left_out;
  size_t stacks_left_out = 0;
};

// Keeps at most `most_groups`, which is 2 or more: the oddest, and the largest to compare them
// with.
StackGroups GroupByStack(const std::vector<Member>& members, size_t most_groups);

// "ranks 1-3", "rank 0 (pid 12 on node1)", "8 workers of ranks 0-3", "thread uploader of rank 2".
std::string MembersText(const Members& members);

}  // namespace hangdog::render

#endif  // HANGDOG_SERVER_RENDER_STACK_GROUPS_H_
