#include <algorithm>
#include <cstddef>
#include <optional>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/stacks/readers.h"
#include "common/text/format.h"
#include "re2/re2.h"

namespace hangdog::stacks {
namespace {

// Python writes any character beyond ASCII as \xe9, \u20ac or \U0001f600, and a backslash as it is.
std::string Unescaped(const std::string& text) {
  static const LazyRE2 kEscape = {R"((?s)(.*?)\\(x[89a-f][0-9a-f]|u[0-9a-f]{4}|U[0-9a-f]{8}))"};
  re2::StringPiece rest(text);
  std::string result;
  std::string before;
  std::string escape;
  while (RE2::Consume(&rest, *kEscape, &before, &escape)) {
    if (escape[0] == 'x') escape.replace(0, 1, "u00");
    std::string character;
    escape.insert(0, 1, '\\');
    result.append(before).append(absl::CUnescape(escape, &character) ? character : "?");
  }
  return ValidUtf8(result.append(rest.data(), rest.size()));
}

std::optional<v1::Frame> ParseFrame(const std::string& line) {
  static const LazyRE2 kFrame = {R"re(  File (?:"(.*)"|\?\?\?), line (\S+) in (.*))re"};
  std::string file;
  std::string number;
  std::string function;
  if (!RE2::FullMatch(line, *kFrame, &file, &number, &function)) return std::nullopt;
  v1::Frame frame;
  frame.set_file(Unescaped(file));
  frame.set_function(Unescaped(function));
  if (int value = 0; absl::SimpleAtoi(number, &value)) frame.set_line(value);
  return frame;
}

}  // namespace

std::vector<v1::ThreadStack> ParseFaulthandlerDump(std::string_view text) {
  static const LazyRE2 kHeader = {
      R"((Stack|Current thread|Thread)(?: (0x[0-9a-f]+))?(?: \[(.*)\])? \(most recent call first\):$)"};
  std::vector<v1::ThreadStack> threads;
  size_t current = 0;
  // A blank line parts the threads of one dump, and nothing parts two dumps.
  bool after_blank = false;
  const std::vector<std::string> lines = absl::StrSplit(ValidUtf8(text), '\n');
  for (std::string line : lines) {
    if (line.ends_with('\r')) line.pop_back();
    std::string kind;
    std::string name;
    if (std::optional<v1::Frame> frame = ParseFrame(line)) {
      if (!threads.empty()) *threads.back().add_frames() = *std::move(frame);
    } else if (RE2::PartialMatch(line, *kHeader, &kind, nullptr, &name)) {
      if (!after_blank) threads.clear();
      if (threads.empty()) current = 0;
      if (kind != "Thread") current = threads.size();
      // "Stack" is one thread alone, which may be any.
      threads.emplace_back().set_name(name);
      threads.back().set_main(kind != "Stack");
    } else if (line.starts_with("Fatal Python error") || line.starts_with("Windows fatal")) {
      threads.clear();
    }
    after_blank = line.empty();
  }
  // Python lists its newest thread first, so the main one last.
  for (size_t i = 0; i + 1 < threads.size(); ++i) threads[i].set_main(false);
  if (current < threads.size()) {
    const auto first = threads.begin() + static_cast<std::ptrdiff_t>(current);
    std::rotate(threads.begin(), first, first + 1);
  }
  return threads;
}

}  // namespace hangdog::stacks
