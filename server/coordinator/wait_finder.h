// Finds the waits of an earlier snapshot again in a later one.
#ifndef HANGDOG_SERVER_COORDINATOR_WAIT_FINDER_H_
#define HANGDOG_SERVER_COORDINATOR_WAIT_FINDER_H_

#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/diagnosis/analysis/waits.h"

namespace hangdog::coordinator {

class WaitFinder {
 public:
  explicit WaitFinder(const membership::Training& training);

  // Null if it has ended.
  const v1::Wait* Find(const diagnosis::WaitKey& key);
  // Whether the wait goes on, or has ended in anything but success.
  bool HasNotCleared(const diagnosis::WaitKey& key);

 private:
  const membership::Member* MemberOf(const diagnosis::WaitKey& key) const;

  const membership::Training& training_;
  absl::flat_hash_map<membership::ProcessKey, const membership::Member*> members_;
  // Only a stream's wait needs it.
  std::optional<diagnosis::WaitGraph> graph_;
};

bool ShareAWait(const std::vector<diagnosis::WaitKey>& some,
                const std::vector<diagnosis::WaitKey>& others);

}  // namespace hangdog::coordinator

#endif  // HANGDOG_SERVER_COORDINATOR_WAIT_FINDER_H_
