// Saves incidents in a report folder, or in a temporary one if that fails or hangs.
#ifndef HANGDOG_CLI_INCIDENT_SAVER_H_
#define HANGDOG_CLI_INCIDENT_SAVER_H_

#include <deque>
#include <filesystem>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cli/call_queue.h"
#include "hangdog/v1/incident.pb.h"
#include "server/incident_files/incident_folder.h"

namespace hangdog::cli {

// How long a folder may take to answer. The ending of ranks waits for that.
inline constexpr absl::Duration kPatienceForFolder = absl::Seconds(2);

// Not thread-safe.
class IncidentSaver {
 public:
  struct Saved {
    // That of the text; empty if no folder took it.
    std::filesystem::path path;
    // Why it is not in the report folder, and where it is; empty if all went well.
    std::string notice;
  };

  explicit IncidentSaver(const render::IncidentFolder& folder);

  // A folder that hangs is waited for only once, and gets the files if it comes back.
  Saved Save(int number, const v1::Incident& incident);

 private:
  struct Place {
    explicit Place(render::IncidentFolder chosen)
        : late(chosen.NoAnswer()),
          folder(std::make_shared<render::IncidentFolder>(std::move(chosen))) {}

    absl::StatusOr<std::filesystem::path> Save(
        int number, const std::shared_ptr<const render::IncidentFiles>& files);

    const absl::Status late;
    // Only the calls use it.
    const std::shared_ptr<render::IncidentFolder> folder;
    CallQueue calls;
    std::set<int> numbers;
  };

  // The report folder comes first.
  std::deque<Place> places_;
};

}  // namespace hangdog::cli

#endif  // HANGDOG_CLI_INCIDENT_SAVER_H_
