// An incident as text. Each result ends in a line break, and is safe to print on a terminal.
#ifndef HANGDOG_SERVER_RENDER_TEXT_H_
#define HANGDOG_SERVER_RENDER_TEXT_H_

#include <string>
#include <string_view>
#include <vector>

#include "hangdog/v1/incident.pb.h"

namespace hangdog::render {

// The verdict for the terminal, in about 15 lines. `saved_path` is where the full text is, or
// empty.
std::string VerdictText(const v1::Incident& incident, std::string_view saved_path);

// One line that takes a warning back.
std::string RecoveredText(const v1::Incident& incident);

// As much of an incident as the two functions below compare.
v1::Incident Headline(const v1::Incident& incident);

// For an incident that is reported again as it develops. `before` is empty the first time.
bool IsNewVerdict(const v1::Incident& before, const v1::Incident& now);

// `verdict` if that is new, else one line on what has changed, else nothing.
std::string UpdateText(const v1::Incident& before, const v1::Incident& now,
                       const std::string& verdict);

// What `hangdog explain` prints. Where there is no cause, the first note is the headline.
std::string ExplanationText(const v1::IncidentList& causes, const std::vector<std::string>& notes);

// The verdict with all its evidence, the history of calls, the stacks merged into one tree, and
// the attachments.
std::string FullText(const v1::Incident& incident);

}  // namespace hangdog::render

#endif  // HANGDOG_SERVER_RENDER_TEXT_H_
