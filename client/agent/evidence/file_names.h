// Messages hold only UTF-8, so in a file's name they have "?" for each byte that is not.
#ifndef HANGDOG_CLIENT_AGENT_EVIDENCE_FILE_NAMES_H_
#define HANGDOG_CLIENT_AGENT_EVIDENCE_FILE_NAMES_H_

#include <filesystem>
#include <string_view>

namespace hangdog::agent {

inline bool MayHaveLostBytes(std::string_view name) {
  return name.find('?') != std::string_view::npos;
}

// The path on disk that is written as `path`. A part that could be several stays as it is.
std::filesystem::path WithLostBytes(const std::filesystem::path& path);

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_EVIDENCE_FILE_NAMES_H_
