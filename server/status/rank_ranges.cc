#include "server/status/rank_ranges.h"

#include <cstdint>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/base/sort_unique.h"

namespace hangdog::status {

std::string ToRanges(std::vector<int> ranks) {
  constexpr size_t kMinStridedRanks = 4;
  SortUnique(ranks);
  std::string text;
  for (size_t first = 0; first < ranks.size();) {
    const int step = first + 1 < ranks.size() ? ranks[first + 1] - ranks[first] : 1;
    size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] - ranks[last] == step) ++last;
    if (step > 1 && last - first + 1 < kMinStridedRanks) last = first;
    absl::StrAppend(&text, first == 0 ? "" : ",", ranks[first]);
    if (last > first) absl::StrAppend(&text, "-", ranks[last]);
    if (last > first && step > 1) absl::StrAppend(&text, ":", step);
    first = last + 1;
  }
  return text;
}

std::vector<int> FromRanges(const std::string& ranges) {
  constexpr size_t kMaxRanks = 1 << 20;
  std::vector<int> ranks;
  for (const absl::string_view range : absl::StrSplit(ranges, ',')) {
    const std::vector<absl::string_view> words = absl::StrSplit(range, absl::ByAnyChar("-:"));
    int first = 0;
    if (!absl::SimpleAtoi(words[0], &first)) continue;
    int last = first;
    int step = 1;
    if (words.size() > 1 && !absl::SimpleAtoi(words[1], &last)) continue;
    if (words.size() > 2 && (!absl::SimpleAtoi(words[2], &step) || step < 1)) continue;
    for (int64_t rank = first; rank <= last && ranks.size() < kMaxRanks; rank += step) {
      ranks.push_back(static_cast<int>(rank));
    }
  }
  return ranks;
}

}  // namespace hangdog::status
