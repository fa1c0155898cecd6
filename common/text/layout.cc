#include "common/text/layout.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/text/format.h"
#include "re2/re2.h"

namespace hangdog {
namespace {

bool StartsCharacter(char byte) { return (byte & 0xC0) != 0x80; }

bool HasSlash(std::string_view word) { return word.find_first_of("/\\") != std::string_view::npos; }

// The words of `text`. A path with spaces, such as C:\Program Files\a.py, is one word.
std::vector<std::string> Words(const std::string& text) {
  const std::vector<std::string> parts = absl::StrSplit(text, ' ', absl::SkipEmpty());
  const auto continues_path = [&](size_t i) {
    return i < parts.size() && HasSlash(parts[i]) && !HasSlash(parts[i].substr(0, 1));
  };
  std::vector<std::string> words;
  bool in_path = false;
  for (size_t i = 0; i < parts.size(); ++i) {
    in_path = in_path && (continues_path(i) || continues_path(i + 1));
    if (in_path) {
      absl::StrAppend(&words.back(), " ", parts[i]);
    } else {
      words.emplace_back(parts[i]);
    }
    const bool ends_clause = parts[i].find_last_of(".,;:") == parts[i].size() - 1;
    in_path = (in_path || HasSlash(parts[i])) && !ends_clause;
  }
  return words;
}

}  // namespace

std::string Sanitized(std::string_view text) {
  static const LazyRE2 kEscape = {R"(\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\))"};
  static const LazyRE2 kBreak = {R"( *[\t\n\v\f\r\x{2028}\x{2029}][\t\n\v\f\r ]*)"};
  // The marks that change the direction of writing can make a line read as another.
  static const LazyRE2 kControl = {R"([\p{Cc}\x{202A}-\x{202E}\x{2066}-\x{2069}])"};
  if (std::ranges::all_of(text, absl::ascii_isprint)) return std::string(text);
  std::string line = ValidUtf8(text);
  RE2::GlobalReplace(&line, *kEscape, "");
  RE2::GlobalReplace(&line, *kBreak, " ");
  RE2::GlobalReplace(&line, *kControl, "?");
  return line;
}

size_t Width(std::string_view text) { return std::ranges::count_if(text, StartsCharacter); }

std::string Shortened(std::string text, size_t width) {
  constexpr std::string_view kDots = "...";
  if (Width(text) <= width) return text;
  size_t end = 0;
  for (size_t kept = 0; kept + kDots.size() < width; ++kept) {
    ++end;
    while (!StartsCharacter(text[end])) ++end;
  }
  text.resize(end);
  return text.append(kDots);
}

Lines Wrap(std::string_view text, std::string_view first_indent, std::string_view indent) {
  Lines lines;
  for (const std::string& word : Words(Sanitized(text))) {
    if (lines.empty()) {
      lines.emplace_back(first_indent);
    } else if (Width(lines.back()) + 1 + Width(word) > kColumns) {
      lines.emplace_back(indent);
    } else {
      lines.back() += ' ';
    }
    lines.back() += word;
  }
  return lines;
}

Lines Columns(const std::vector<std::vector<std::string>>& rows, size_t gap, size_t max_width) {
  const auto width = [](const std::string& cell) { return Width(Sanitized(cell)); };
  std::vector<size_t> widths(rows.empty() ? 0 : rows[0].size());
  for (const auto& cells : rows) {
    for (size_t i = 0; i < widths.size(); ++i)
      widths[i] = std::clamp(width(cells[i]), widths[i], max_width);
  }
  Lines lines;
  for (const auto& cells : rows) {
    std::string& line = lines.emplace_back("  ");
    for (size_t i = 0; i < widths.size(); ++i) {
      if (widths[i] == 0) continue;
      line += cells[i];
      line.append(widths[i] - std::min(widths[i], width(cells[i])) + gap, ' ');
    }
    absl::StripTrailingAsciiWhitespace(&line);
  }
  return lines;
}

void Append(Lines more, Lines& lines) { std::ranges::move(more, std::back_inserter(lines)); }

std::string Paragraphs(const std::vector<Lines>& paragraphs) {
  std::string text;
  for (const Lines& lines : paragraphs) {
    if (!text.empty() && !lines.empty()) text += '\n';
    for (const std::string& line : lines) absl::StrAppend(&text, line, "\n");
  }
  return text;
}

}  // namespace hangdog
