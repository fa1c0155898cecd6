#include "server/incident_files/incident_writer.h"

#include <random>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "server/render/text.h"

namespace hangdog::incident_files {

namespace fs = std::filesystem;

IncidentWriter::IncidentWriter(const IncidentFolder& folder,
                               const std::vector<fs::path>& fallbacks) {
  destinations_.emplace_back(folder);
  // No other user can guess it, and make it first.
  std::random_device random;
  const std::string name = absl::StrFormat("hangdog-reports-%08x%08x", random(), random());
  for (const fs::path& parent : fallbacks) destinations_.emplace_back(folder.At(parent / name));
}

absl::StatusOr<fs::path> IncidentWriter::Destination::Save(
    int number, const std::shared_ptr<const IncidentFiles>& files) {
  // The incident of a large job has hundreds of megabytes.
  constexpr double kMinBytesPerSecond = 10e6;
  const size_t bytes = files->text.size() + files->html.size() + files->json.size();
  const auto saved = std::make_shared<absl::StatusOr<fs::path>>();
  const auto save = [saved, to = folder, number, files] { *saved = to->Save(number, *files); };
  if (!queue.Run(save, kFolderTimeout + absl::Seconds(bytes / kMinBytesPerSecond)))
    return timed_out;
  if (saved->ok()) saved_numbers.insert(number);
  return *saved;
}

IncidentWriter::Result IncidentWriter::Write(const v1::IncidentUpdate& update) {
  const v1::Incident& incident = update.incident();
  const auto files = std::make_shared<const IncidentFiles>(incident);
  Result result;
  for (Destination& destination : destinations_) {
    // A copy that the user has been told of is kept up to date.
    if (!result.path.empty() && !destination.saved_numbers.contains(update.number())) continue;
    const absl::StatusOr<fs::path> saved = destination.Save(update.number(), files);
    if (&destination == &destinations_[0]) result.warning = std::string(saved.status().message());
    if (result.path.empty()) result.path = saved.value_or("");
  }
  if (!result.warning.empty() && !result.path.empty()) {
    result.warning += ". Saving in " + result.path.parent_path().string() + " instead";
  }
  if (std::exchange(last_warning_, result.warning) == result.warning) result.warning.clear();

  const v1::Incident before = std::exchange(previous_[update.number()], render::Headline(incident));
  result.verdict = render::VerdictText(incident, result.path.string());
  result.is_new_verdict = render::IsNewVerdict(before, incident);
  result.changes = render::UpdateText(before, incident, result.verdict);
  return result;
}

}  // namespace hangdog::incident_files
