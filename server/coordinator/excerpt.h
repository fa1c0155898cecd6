// What each host of a large job is told of an incident. To send every stack to every host would
// take time by the square of their number.
#ifndef HANGDOG_SERVER_COORDINATOR_EXCERPT_H_
#define HANGDOG_SERVER_COORDINATOR_EXCERPT_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "hangdog/v1/incident.pb.h"

namespace hangdog::coordinator {

class Excerpts {
 public:
  // `whole` must stay as it is while this lives.
  explicit Excerpts(const v1::Incident& whole);

  // With the stacks of the first culprits, and those from `host`.
  v1::Incident For(const std::string& host) const;

 private:
  using Stacks = std::vector<const v1::ProcessStacks*>;

  v1::Incident common_;
  Stacks of_culprits_;
  absl::flat_hash_map<std::string_view, Stacks> by_host_;
};

}  // namespace hangdog::coordinator

#endif  // HANGDOG_SERVER_COORDINATOR_EXCERPT_H_
