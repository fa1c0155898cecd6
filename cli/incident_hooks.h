// --webhook and --on-incident. Each runs on a thread of its own, so that neither can delay a
// verdict, the ending of ranks, or the other.
#ifndef HANGDOG_CLI_INCIDENT_HOOKS_H_
#define HANGDOG_CLI_INCIDENT_HOOKS_H_

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "cli/hook_flags.h"
#include "server/notify/notification.h"

namespace hangdog::cli {

// Thread-safe.
class IncidentHooks {
 public:
  explicit IncidentHooks(const HookFlags& flags);

  // Returns at once. `saved` is any of the incident's files, or empty if it could not be saved.
  void Notify(const std::string& job, const v1::IncidentUpdate& update,
              const std::filesystem::path& saved) ABSL_LOCKS_EXCLUDED(mutex_);

  // To be called before the process exits. Waits up to 10 s for what is under way, and then ends
  // this process's children.
  void Finish();

 private:
  class Hook;

  std::vector<std::shared_ptr<Hook>> hooks_;
  absl::Mutex mutex_;
  status::Notifier notifier_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace hangdog::cli

#endif  // HANGDOG_CLI_INCIDENT_HOOKS_H_
