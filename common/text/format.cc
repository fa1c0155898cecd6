#include "common/text/format.h"

#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "common/base/sort_unique.h"
#include "proto/util/vocabulary.h"
#include "re2/re2.h"
#include "utf8cpp/utf8.h"

namespace hangdog {

v1::Incident NewIncident(std::string_view kind, std::string_view severity, std::string summary) {
  v1::Incident incident;
  incident.set_format_version(kFormatVersion);
  incident.set_kind(std::string(kind));
  incident.set_severity(std::string(severity));
  incident.set_summary(std::move(summary));
  return incident;
}

std::string CountText(int64_t count, std::string_view noun) {
  return absl::StrCat(count, " ", std::string(noun), count == 1 ? "" : "s");
}

std::string ExcerptText(std::string_view value) {
  constexpr size_t kMaxBytes = 240;
  static const LazyRE2 kControl = {R"([\p{Cc}\p{Cf}])"};
  std::string text = ValidUtf8(value.substr(0, kMaxBytes));
  RE2::GlobalReplace(&text, *kControl, "?");
  return value.size() > kMaxBytes ? text + "..." : text;
}

std::string RanksText(std::vector<int> ranks) {
  constexpr int kMaxRanges = 8;
  SortUnique(ranks);
  if (ranks.empty()) return "no rank";
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  size_t first = 0;
  for (int ranges = 0; first < ranks.size() && ranges < kMaxRanges; ++ranges) {
    size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    absl::StrAppend(&text, first == 0 ? "" : ", ", ranks[first]);
    if (last > first) absl::StrAppend(&text, "-", ranks[last]);
    first = last + 1;
  }
  if (first < ranks.size()) absl::StrAppend(&text, " and ", ranks.size() - first, " more");
  return text;
}

std::string SecondsText(double seconds) {
  if (seconds < 9.95) return absl::StrFormat("%.1f s", seconds);
  if (seconds < 120) return absl::StrFormat("%.0f s", seconds);
  if (seconds < 7200) return absl::StrFormat("%.0f min", seconds / 60);
  return absl::StrFormat("%.1f h", seconds / 3600);
}

std::string PercentText(double share) { return absl::StrFormat("%.0f%%", 100 * share); }

double Rounded(double value) { return std::isfinite(value) ? std::round(value * 1000) / 1000 : 0; }

std::string OperationText(v1::Operation operation) {
  if (operation == v1::OPERATION_UNSPECIFIED) return "a collective";
  return absl::AsciiStrToLower(absl::StripPrefix(v1::Operation_Name(operation), "OPERATION_"));
}

std::string BytesText(uint64_t bytes) {
  constexpr double kKilo = 1024;
  const auto size = static_cast<double>(bytes);
  if (size < kKilo) return absl::StrCat(bytes, " B");
  if (size < kKilo * kKilo) return absl::StrFormat("%.0f kB", size / kKilo);
  if (size < kKilo * kKilo * kKilo) return absl::StrFormat("%.0f MB", size / (kKilo * kKilo));
  return absl::StrFormat("%.1f GB", size / (kKilo * kKilo * kKilo));
}

std::string PlaceText(const v1::Frame& frame) {
  if (frame.file().empty()) return frame.function();
  std::string text = frame.file().substr(frame.file().find_last_of("/\\") + 1);
  if (frame.line() > 0) absl::StrAppend(&text, ":", frame.line());
  if (!frame.function().empty()) absl::StrAppend(&text, " in ", frame.function());
  return text;
}

std::string Capitalized(std::string text) {
  if (!text.empty()) text[0] = absl::ascii_toupper(text[0]);
  return text;
}

std::string ValidUtf8(std::string_view bytes) {
  std::string text(bytes);
  // utf8::replace_invalid would put one mark for several bytes, where Python puts one for each.
  for (auto at = text.begin(); (at = utf8::find_invalid(at, text.end())) != text.end();) *at = '?';
  return text;
}

}  // namespace hangdog
