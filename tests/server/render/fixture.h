#ifndef HANGDOG_TESTS_SERVER_RENDER_FIXTURE_H_
#define HANGDOG_TESTS_SERVER_RENDER_FIXTURE_H_

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "hangdog/v1/incident.pb.h"
#include "server/render/json.h"

namespace hangdog::render {

inline std::string Contents(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

// Users keep files like format-1.json, and every later release must open them. Never edit it.
inline std::string FormatOneJson() { return Contents(TESTS "/server/render/format-1.json"); }

inline v1::Incident Mismatch() { return IncidentFromJson(FormatOneJson()).value(); }

}  // namespace hangdog::render

#endif  // HANGDOG_TESTS_SERVER_RENDER_FIXTURE_H_
