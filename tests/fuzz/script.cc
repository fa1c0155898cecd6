#include "tests/fuzz/script.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "google/protobuf/util/json_util.h"

namespace hangdog::fuzz {

bool Step::Read(google::protobuf::Message& message) const {
  return google::protobuf::util::JsonStringToMessage(rest, &message).ok();
}

std::vector<int64_t> Step::Numbers(size_t count) const {
  std::vector<int64_t> numbers(count);
  const char* next = rest.c_str();
  for (int64_t& number : numbers) {
    char* end = nullptr;
    number = std::strtoll(next, &end, 10);
    next = end;
  }
  return numbers;
}

absl::Duration Step::Time() const {
  return std::clamp(absl::Milliseconds(Numbers(1)[0]), absl::ZeroDuration(), absl::Hours(24));
}

std::vector<Step> ReadScript(std::string_view input) {
  std::vector<Step> steps;
  const absl::string_view text(input.data(), input.size());
  for (const auto line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    std::pair<std::string, std::string> halves = absl::StrSplit(line, absl::MaxSplits(' ', 1));
    steps.push_back({std::move(halves.first), std::move(halves.second)});
  }
  return steps;
}

std::string WriteScript(const std::vector<Step>& steps) {
  std::string script;
  for (const Step& step : steps) absl::StrAppend(&script, step.verb, " ", step.rest, "\n");
  return script;
}

}  // namespace hangdog::fuzz
