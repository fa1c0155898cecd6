#include "client/agent/process/family.h"

namespace hangdog::agent {

std::vector<platform::ProcessInfo> ReadFamily(const platform::ProcessInfo& process,
                                              absl::flat_hash_set<platform::Pid> ranks) {
  std::vector<platform::ProcessInfo> family = {process};
  for (size_t i = 0; i < family.size(); ++i) {
    for (const platform::Pid child : platform::ListChildren(family[i].pid)) {
      // A process that changes parents during the walk can be met twice.
      if (!ranks.insert(child).second) continue;
      const auto handle = platform::ProcessHandle::Open(child);
      if (const auto info = handle ? handle->Read() : std::nullopt) family.push_back(*info);
    }
  }
  return family;
}

}  // namespace hangdog::agent
