// Where `hangdog serve` shows and saves the incidents of its jobs.
#ifndef HANGDOG_CLI_INCIDENT_ARCHIVE_H_
#define HANGDOG_CLI_INCIDENT_ARCHIVE_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "cli/call_queue.h"
#include "cli/incident_saver.h"
#include "hangdog/v1/coordinator.pb.h"

namespace hangdog::cli {

// Thread-safe. A job's folder is named after its id, so its name never becomes a path. No call
// waits long for a folder that hangs.
class IncidentArchive {
 public:
  explicit IncidentArchive(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // Returns the path of its text; empty if it could not be saved.
  std::filesystem::path Announce(int64_t job, const std::string& name,
                                 const v1::IncidentUpdate& update) ABSL_LOCKS_EXCLUDED(mutex_);
  // Whether all its files are there, or the folder does not say.
  bool Has(int64_t job, int number);
  void Remove(int64_t job) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Job {
    explicit Job(const render::IncidentFolder& folder) : saver(folder) {}

    absl::Mutex mutex;
    IncidentSaver saver ABSL_GUARDED_BY(mutex);
    // The saver's latest.
    std::string notice ABSL_GUARDED_BY(mutex);
    // By number, as Headline gives them.
    std::map<int, v1::Incident> shown ABSL_GUARDED_BY(mutex);
  };

  std::filesystem::path FolderOf(int64_t job) const;

  const std::filesystem::path folder_;
  CallQueue calls_;
  absl::Mutex mutex_;
  std::map<int64_t, std::shared_ptr<Job>> jobs_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace hangdog::cli

#endif  // HANGDOG_CLI_INCIDENT_ARCHIVE_H_
