// Saves the incidents of one job as they develop, and works out what to tell the user of each step.
#ifndef HANGDOG_SERVER_INCIDENT_FILES_INCIDENT_WRITER_H_
#define HANGDOG_SERVER_INCIDENT_FILES_INCIDENT_WRITER_H_

#include <deque>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "common/base/task_queue.h"
#include "hangdog/v1/coordinator.pb.h"
#include "server/incident_files/incident_folder.h"

namespace hangdog::incident_files {

// How long a folder may take to answer. The ending of ranks waits for that.
inline constexpr absl::Duration kFolderTimeout = absl::Seconds(2);

// Not thread-safe.
class IncidentWriter {
 public:
  struct Result {
    // That of the text file; empty if no folder took it.
    std::filesystem::path path;
    // Why it is not in the report folder, and where it is; empty if the last call said the same.
    std::string warning;
    std::string verdict;
    bool is_new_verdict = false;
    // The verdict if that is new, else a line on what has changed, else nothing.
    std::string changes;
  };

  // If `folder` fails or hangs, the files go to a new folder in one of `fallbacks`.
  IncidentWriter(const IncidentFolder& folder, const std::vector<std::filesystem::path>& fallbacks);

  // A folder that hangs is waited for only once, and gets the files if it comes back.
  Result Write(const v1::IncidentUpdate& update);

 private:
  struct Destination {
    explicit Destination(const IncidentFolder& chosen)
        : timed_out(chosen.NoAnswer()), folder(std::make_shared<IncidentFolder>(chosen)) {}

    absl::StatusOr<std::filesystem::path> Save(int number,
                                               const std::shared_ptr<const IncidentFiles>& files);

    const absl::Status timed_out;
    // Only the queue's tasks use it.
    const std::shared_ptr<IncidentFolder> folder;
    TaskQueue queue;
    std::set<int> saved_numbers;
  };

  // The report folder comes first.
  std::deque<Destination> destinations_;
  std::string last_warning_;
  // By number, as Headline gives them.
  std::map<int, v1::Incident> previous_;
};

}  // namespace hangdog::incident_files

#endif  // HANGDOG_SERVER_INCIDENT_FILES_INCIDENT_WRITER_H_
