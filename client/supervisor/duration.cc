#include "client/supervisor/duration.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "re2/re2.h"

namespace hangdog::supervisor {
namespace {

std::optional<absl::Duration> Unit(const std::string& name) {
  if (name == "ns") return absl::Nanoseconds(1);
  if (name == "us") return absl::Microseconds(1);
  if (name == "ms") return absl::Milliseconds(1);
  if (RE2::FullMatch(name, "s|secs?|seconds?")) return absl::Seconds(1);
  if (RE2::FullMatch(name, "m|mins?|minutes?")) return absl::Minutes(1);
  if (RE2::FullMatch(name, "h|hrs?|hours?")) return absl::Hours(1);
  if (RE2::FullMatch(name, "d|days?")) return absl::Hours(24);
  return std::nullopt;
}

}  // namespace

std::optional<absl::Duration> ParseDuration(const std::string& text) {
  std::string words = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  if (words == "never" || words == "inf") return absl::InfiniteDuration();
  if (RE2::FullMatch(words, "[0-9.]+")) words += "s";

  const RE2 part(R"(([0-9.]+) *([a-z]+) *)");
  absl::Duration total;
  for (re2::StringPiece rest(words); !rest.empty();) {
    std::string number;
    std::string name;
    double count = 0;
    if (!RE2::Consume(&rest, part, &number, &name) || !absl::SimpleAtod(number, &count)) {
      return std::nullopt;
    }
    const std::optional<absl::Duration> unit = Unit(name);
    if (!unit) return std::nullopt;
    total += *unit * count;
  }
  if (total <= absl::ZeroDuration()) return std::nullopt;
  return total;
}

}  // namespace hangdog::supervisor
