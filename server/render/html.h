// Incidents as a web page.
#ifndef HANGDOG_SERVER_RENDER_HTML_H_
#define HANGDOG_SERVER_RENDER_HTML_H_

#include <string>
#include <vector>

#include "hangdog/v1/incident.pb.h"
#include "hangdog/v1/page.pb.h"

namespace hangdog::render {

// With the stacks merged, so its size does not grow with the job.
v1::IncidentPage ToPage(const v1::Incident& incident);

// One file that needs no other, and no network. Where scripts are not allowed, it shows the text.
std::string ToHtml(const std::vector<const v1::Incident*>& incidents);

}  // namespace hangdog::render

#endif  // HANGDOG_SERVER_RENDER_HTML_H_
