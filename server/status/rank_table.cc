#include "server/status/rank_table.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/text/words.h"
#include "server/status/rank_ranges.h"
#include "server/status/states.h"

namespace hangdog::status {
namespace {

using Placements = google::protobuf::RepeatedPtrField<v1::Placement>;

constexpr std::array kHeadings = {"RANKS",      "HOST", "GPU", "STATE", "FOR",
                                  "COLLECTIVE", "LINE", "CPU", "MEMORY"};
constexpr size_t kStateColumn = 3;
constexpr size_t kWidestCell = 44;
constexpr size_t kGap = 2;

using Row = std::array<std::string, kHeadings.size()>;

class PlaceFinder {
 public:
  explicit PlaceFinder(const Placements& placements) {
    for (const v1::Placement& placement : placements) {
      for (const int rank : FromRanges(placement.ranks())) names_[rank] = &placement.name();
    }
  }

  std::set<std::string> Of(const std::vector<int>& ranks) const {
    std::set<std::string> names;
    for (const int rank : ranks) {
      if (const auto found = names_.find(rank); found != names_.end()) names.insert(*found->second);
    }
    return names;
  }

 private:
  std::map<int, const std::string*> names_;
};

std::string HostsCell(const std::set<std::string>& names) {
  return names.size() <= 2 ? absl::StrJoin(names, ",")
                           : CountText(static_cast<int64_t>(names.size()), "host");
}

// Only the numbers: the models are beside the GPUs' memory.
std::string GpusCell(const std::set<std::string>& names) {
  std::vector<int> numbers;
  for (const std::string& name : names) {
    for (const int number : FromRanges(name.substr(0, name.find(':')))) numbers.push_back(number);
  }
  return ToRanges(numbers);
}

std::string RanksCell(const v1::RankSet& set) {
  constexpr size_t kLongest = 20;
  const std::string& ranks = set.ranks();
  if (ranks.size() <= kLongest && ranks.find(':') == std::string::npos) return ranks;
  const std::vector<int> all = FromRanges(ranks);
  const std::vector<int> first(all.begin(), all.begin() + std::min<ptrdiff_t>(3, std::ssize(all)));
  return absl::StrCat(absl::StrJoin(first, ","), ",... (", set.count(), ")");
}

// "40-55%", "900 MB-1.2 GB": a unit that both have is written once.
std::string Range(const std::string& least, const std::string& most) {
  if (least == most) return least;
  const size_t digits = least.find_first_not_of("0123456789.");
  const size_t unit = most.find_first_not_of("0123456789.");
  const bool same_unit = digits != std::string::npos && unit != std::string::npos &&
                         least.substr(digits) == most.substr(unit);
  return absl::StrCat(same_unit ? least.substr(0, digits) : least, "-", most);
}

std::string CallCell(const v1::RankSet& set) {
  const v1::Spread& number = set.call_number();
  if (number.most() <= 0) return set.call();
  const std::string text = absl::StrCat(
      "#", Range(absl::StrFormat("%.0f", number.least()), absl::StrFormat("%.0f", number.most())));
  return set.call().empty() ? text : absl::StrCat(text, " ", set.call());
}

std::string StateCell(const v1::RankSet& set) {
  std::string text = absl::StrCat(set.culprit() ? "* " : "", set.state());
  if (set.detail().empty()) return text;
  return absl::StrCat(text, set.state() == rank_state::kWaiting ? " " : ": ", set.detail());
}

Row RowOf(const v1::RankSet& set, const PlaceFinder& hosts, const PlaceFinder& gpus) {
  const std::vector<int> ranks = FromRanges(set.ranks());
  v1::Frame place;
  place.set_file(set.place().file());
  place.set_line(set.place().line());
  place.set_function(set.place().function());
  const auto percent = [](double cores) { return absl::StrFormat("%.0f%%", 100 * cores); };
  const auto bytes = [](double count) { return BytesText(static_cast<uint64_t>(count)); };
  const bool timed = set.seconds().most() > 0;
  const bool measured = set.memory_bytes().most() > 0;
  return {
      RanksCell(set),
      HostsCell(hosts.Of(ranks)),
      GpusCell(gpus.Of(ranks)),
      StateCell(set),
      timed ? Range(SecondsText(set.seconds().least()), SecondsText(set.seconds().most())) : "",
      CallCell(set),
      PlaceText(place),
      measured ? Range(percent(set.cpu_cores().least()), percent(set.cpu_cores().most())) : "",
      measured ? Range(bytes(set.memory_bytes().least()), bytes(set.memory_bytes().most())) : ""};
}

}  // namespace

std::string Painted(const std::string& text, const std::string& state, bool colour) {
  static const auto* const kCodes = new std::map<std::string, int>{
      {rank_state::kWorking, 32}, {job_state::kRunning, 32}, {rank_state::kWaiting, 33},
      {job_state::kWarning, 33},  {rank_state::kIdle, 36},   {rank_state::kFrozen, 35},
      {rank_state::kFailed, 31},  {rank_state::kLost, 31},   {rank_state::kMissing, 31},
      {job_state::kFatal, 31}};
  const auto code = kCodes->find(state);
  if (!colour || code == kCodes->end()) return text;
  return absl::StrCat("\x1b[", code->second, "m", text, "\x1b[0m");
}

render::Lines RankTable(const v1::Picture& picture, bool colour) {
  if (picture.sets().empty()) return {};
  const PlaceFinder hosts(picture.hosts());
  const PlaceFinder gpus(picture.gpus());
  std::vector<Row> rows(1);
  std::ranges::copy(kHeadings, rows[0].begin());
  std::array<size_t, kHeadings.size()> widths = {};
  for (const v1::RankSet& set : picture.sets()) {
    Row& row = rows.emplace_back(RowOf(set, hosts, gpus));
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = render::Shortened(render::Harmless(row[i]), kWidestCell);
      if (!row[i].empty())
        widths[i] = std::max({widths[i], render::Width(row[i]), rows[0][i].size()});
    }
  }
  render::Lines lines;
  for (size_t at = 0; at < rows.size(); ++at) {
    const Row& row = rows[at];
    const std::string state = at == 0 ? "" : picture.sets(static_cast<int>(at) - 1).state();
    std::string& line = lines.emplace_back("  ");
    for (size_t i = 0; i < row.size(); ++i) {
      if (widths[i] == 0) continue;
      line += Painted(row[i], state, colour && i == kStateColumn);
      line.append(widths[i] - render::Width(row[i]) + kGap, ' ');
    }
    absl::StripTrailingAsciiWhitespace(&line);
  }
  if (std::ranges::any_of(picture.sets(), &v1::RankSet::culprit))
    lines.emplace_back("  * to blame");
  return lines;
}

}  // namespace hangdog::status
