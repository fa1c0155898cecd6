#ifndef HANGDOG_CLIENT_AGENT_PROCESS_FAMILY_H_
#define HANGDOG_CLIENT_AGENT_PROCESS_FAMILY_H_

#include <vector>

#include "absl/container/flat_hash_set.h"
#include "client/platform/process.h"

namespace hangdog::agent {

// `process`, and then all below it, less `ranks` and what is below those.
std::vector<platform::ProcessInfo> ReadFamily(const platform::ProcessInfo& process,
                                              absl::flat_hash_set<platform::Pid> ranks);

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_PROCESS_FAMILY_H_
