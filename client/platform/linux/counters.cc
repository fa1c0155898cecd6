#include "client/platform/counters.h"

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/platform/files.h"

namespace hangdog::platform {

Counters::Counters(const std::filesystem::path& file) : text_(ReadFile(file).value_or("")) {}

std::optional<uint64_t> Counters::Find(const std::string& name) const {
  for (size_t at = text_.find(name); at != std::string::npos; at = text_.find(name, at + 1)) {
    if (at > 0 && text_[at - 1] != '\n') continue;
    const absl::string_view line = absl::string_view(text_).substr(at, text_.find('\n', at) - at);
    const std::vector<absl::string_view> words =
        absl::StrSplit(line, absl::ByAnyChar(": \t"), absl::SkipEmpty());
    uint64_t value = 0;
    if (words.size() < 2 || words[0] != name || !absl::SimpleAtoi(words[1], &value)) continue;
    return words.back() == "kB" ? value * 1024 : value;
  }
  return std::nullopt;
}

std::optional<uint64_t> ReadNumber(const std::filesystem::path& file) {
  uint64_t value = 0;
  return absl::SimpleAtoi(ReadFile(file).value_or(""), &value) ? std::optional(value)
                                                               : std::nullopt;
}

}  // namespace hangdog::platform
