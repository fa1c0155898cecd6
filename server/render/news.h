// What there is to say when an incident is told again, as it develops.
#ifndef HANGDOG_SERVER_RENDER_NEWS_H_
#define HANGDOG_SERVER_RENDER_NEWS_H_

#include <string>

#include "hangdog/v1/incident.pb.h"

namespace hangdog::render {

// As much of it as the two functions below compare.
v1::Incident Headline(const v1::Incident& incident);

// `before` is empty the first time.
bool IsNewVerdict(const v1::Incident& before, const v1::Incident& now);

// `verdict` if that is new, else one line on what has changed, else nothing.
std::string NewsText(const v1::Incident& before, const v1::Incident& now,
                     const std::string& verdict);

}  // namespace hangdog::render

#endif  // HANGDOG_SERVER_RENDER_NEWS_H_
