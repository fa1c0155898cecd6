// Makes source code fit to be shared. No rule tells a secret from another string, so all go.
#ifndef HANGDOG_CLIENT_AGENT_EVIDENCE_SOURCE_TEXT_H_
#define HANGDOG_CLIENT_AGENT_EVIDENCE_SOURCE_TEXT_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace hangdog::agent {

enum class Language : uint8_t { kPython, kCpp };

// A whole file, with "..." in place of the content of each string literal, of each comment that is
// not plain prose, and of a number that is given to a secret's name. Lines keep their numbers.
std::string WithoutLiterals(std::string_view source, Language language);

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_EVIDENCE_SOURCE_TEXT_H_
