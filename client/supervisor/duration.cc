#include "client/supervisor/duration.h"

#include "absl/strings/ascii.h"
#include "re2/re2.h"

namespace hangdog::supervisor {

std::optional<absl::Duration> ParseDuration(const std::string& text) {
  std::string words = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  if (words == "never" || words == "inf") return absl::InfiniteDuration();
  if (RE2::FullMatch(words, "[0-9.]+")) words += "s";
  absl::Duration total;
  for (re2::StringPiece rest(words); !rest.empty();) {
    double count = 0;
    std::string name;
    if (!RE2::Consume(&rest, "([0-9.]+) *([a-z]+) *", &count, &name)) return std::nullopt;
    // Abseil knows no long names of units, and no days.
    RE2::Replace(&name, "^(?:(s)ec(?:ond)?|(m)in(?:ute)?|(h)(?:ou)?r|(d)ay)s?$", R"(\1\2\3\4)");
    absl::Duration unit;
    if (!absl::ParseDuration(name == "d" ? "24h" : "1" + name, &unit)) return std::nullopt;
    total += unit * count;
  }
  return total > absl::ZeroDuration() ? std::optional(total) : std::nullopt;
}

}  // namespace hangdog::supervisor
