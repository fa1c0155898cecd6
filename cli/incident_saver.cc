#include "cli/incident_saver.h"

#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/platform/files.h"

namespace hangdog::cli {
namespace {

namespace fs = std::filesystem;

// The incident of a large job has hundreds of megabytes.
constexpr double kSlowestBytesPerSecond = 10e6;

}  // namespace

IncidentSaver::IncidentSaver(const render::IncidentFolder& folder) {
  places_.emplace_back(folder);
  // No other user can guess it, and make it first.
  std::random_device random;
  const std::string name = absl::StrFormat("hangdog-reports-%08x%08x", random(), random());
  for (const fs::path& temporary : platform::TemporaryFolders()) {
    places_.emplace_back(folder.At(temporary / name));
  }
}

absl::StatusOr<fs::path> IncidentSaver::Place::Save(
    int number, const std::shared_ptr<const render::IncidentFiles>& files) {
  const auto saved = std::make_shared<absl::StatusOr<fs::path>>();
  const auto save = [saved, to = folder, number, files] { *saved = to->Save(number, *files); };
  const size_t bytes = files->text.size() + files->html.size() + files->json.size();
  if (!calls.Call(save, kPatienceForFolder + absl::Seconds(bytes / kSlowestBytesPerSecond))) {
    return late;
  }
  if (saved->ok()) numbers.insert(number);
  return *saved;
}

IncidentSaver::Saved IncidentSaver::Save(int number, const v1::Incident& incident) {
  const auto files = std::make_shared<const render::IncidentFiles>(incident);
  Saved result;
  for (Place& place : places_) {
    // A copy that the user has been told of is kept up to date.
    if (!result.path.empty() && !place.numbers.contains(number)) continue;
    const absl::StatusOr<fs::path> saved = place.Save(number, files);
    if (&place == &places_.front()) result.notice = std::string(saved.status().message());
    if (result.path.empty()) result.path = saved.value_or("");
  }
  if (!result.notice.empty() && !result.path.empty()) {
    absl::StrAppend(&result.notice, ". Saving in ", result.path.parent_path().string(), " instead");
  }
  return result;
}

}  // namespace hangdog::cli
