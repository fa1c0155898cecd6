// The folder that a run saves its incidents in.
#ifndef HANGDOG_SERVER_REPORT_INCIDENT_FOLDER_H_
#define HANGDOG_SERVER_REPORT_INCIDENT_FOLDER_H_

#include <filesystem>
#include <map>
#include <string>
#include <system_error>
#include <utility>

#include "absl/status/statusor.h"
#include "hangdog/v1/incident.pb.h"

namespace hangdog::report {

// Any number of runs may share a folder, in turn or at once. One object is for one thread at a
// time.
class IncidentFolder {
 public:
  // An empty path stands for a new hangdog-reports/MMDD-HHMM under the current directory. Nothing
  // is made before the first Save. Errors tell the user to choose another with `flag`.
  explicit IncidentFolder(std::filesystem::path chosen, const char* flag = "--report-dir")
      : folder_(std::move(chosen)), flag_(flag) {}

  // Writes incident-NNN.txt, .html and .json, each atomically, and returns the path of the first.
  // Saving a `number` again replaces its files. NNN is `number`, which counts from 1, or the next
  // that is free if another run has taken it. The error is one line that names the mend.
  absl::StatusOr<std::filesystem::path> Save(int number, const v1::Incident& incident);
  // For a folder that has one writer: the files of this number are its own, from before a restart.
  void Adopt(int number) { file_numbers_[number] = number; }

 private:
  absl::Status CannotWrite(const std::filesystem::path& path, const std::error_code& error) const;
  absl::Status Replace(const std::filesystem::path& path, const std::string& content) const;
  // Whether this call made the folder. Of several that try at once, only one does, on any file
  // system.
  absl::StatusOr<bool> Claim(const std::filesystem::path& folder) const;
  absl::Status MakeFolder();

  std::filesystem::path folder_;
  const char* flag_;
  // From an incident's number to its files'.
  std::map<int, int> file_numbers_;
  int last_file_number_ = 0;
};

}  // namespace hangdog::report

#endif  // HANGDOG_SERVER_REPORT_INCIDENT_FOLDER_H_
