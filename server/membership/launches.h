// Which processes were started together, and so which are expected in a training.
#ifndef HANGDOG_SERVER_MEMBERSHIP_LAUNCHES_H_
#define HANGDOG_SERVER_MEMBERSHIP_LAUNCHES_H_

#include <string>
#include <vector>

#include "server/membership/training.h"

namespace hangdog::membership {

// The same for the children of one launch. Those of a launcher that is not watched, such as a
// shell, count as one launch.
std::string LaunchOf(const Member& member);

// Makes one training of those whose members, all of one launch, wait at different addresses with
// ranks that would fit together.
void MergeSplitLaunches(std::vector<Training>& trainings);

// Fills in each training's missing processes, its launchers and the size of its launch. Then adds a
// training for each of torch's launches, and for each other process, that is left out. `processes`
// are all the job's, less the workers, host by host.
void AddLaunches(const std::vector<Member>& processes, std::vector<Training>& trainings);

}  // namespace hangdog::membership

#endif  // HANGDOG_SERVER_MEMBERSHIP_LAUNCHES_H_
