#include "client/platform/windows/command_line.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace hangdog::platform {
namespace {

bool IsBlank(char character) { return character == ' ' || character == '\t'; }

// Backslashes are special only in front of a quotation mark, and not at all in a program's name.
std::string TakeWord(std::string_view& line, bool is_program) {
  std::string word;
  bool quoted = false;
  while (!line.empty() && (quoted || !IsBlank(line[0]))) {
    const size_t slashes = is_program ? 0 : std::min(line.find_first_not_of('\\'), line.size());
    line.remove_prefix(slashes);
    if (!line.starts_with('"')) {
      word.append(slashes, '\\');
      if (slashes > 0) continue;
      word += line[0];
    } else {
      word.append(slashes / 2, '\\');
      if (slashes % 2 == 1) {
        word += '"';
      } else if (quoted && !is_program && line.starts_with("\"\"")) {
        word += '"';
        line.remove_prefix(1);
      } else {
        quoted = !quoted;
      }
    }
    line.remove_prefix(1);
  }
  return word;
}

// `mark` is what stands for a quotation mark inside the word.
std::string Quoted(std::string_view word, const char* mark) {
  std::string text = "\"";
  size_t slashes = 0;
  for (const char character : word) {
    if (character == '"') {
      text.append(slashes, '\\').append(mark);
    } else {
      text += character;
    }
    slashes = character == '\\' ? slashes + 1 : 0;
  }
  return text.append(slashes, '\\') + '"';
}

bool NeedsQuotes(const std::string& word, const char* special) {
  return word.empty() || word.find_first_of(special) != std::string::npos;
}

}  // namespace

std::vector<std::string> SplitCommandLine(std::string_view line) {
  std::vector<std::string> words;
  do {
    words.push_back(TakeWord(line, words.empty()));
    while (!line.empty() && IsBlank(line[0])) line.remove_prefix(1);
  } while (!line.empty());
  return words;
}

std::string JoinCommandLine(const std::vector<std::string>& argv) {
  return absl::StrJoin(argv, " ", [](std::string* line, const std::string& word) {
    line->append(NeedsQuotes(word, " \t\n\v\"") ? Quoted(word, "\\\"") : word);
  });
}

std::string JoinLineForCmd(const std::vector<std::string>& argv) {
  const auto flag = std::ranges::find_if(argv, [](const std::string& word) {
    return absl::EqualsIgnoreCase(word, "/c") || absl::EqualsIgnoreCase(word, "/k");
  });
  if (argv.end() - flag < 2) return JoinCommandLine(argv);
  const std::string front = JoinCommandLine({argv.begin(), flag});
  // A lone word is a whole command, as the user typed it.
  if (argv.end() - flag == 2) return absl::StrCat(front, " ", *flag, " \"", argv.back(), "\"");
  const auto add = [](std::string* line, const std::string& word) {
    const bool is_operator = !word.empty() && word.find_first_not_of("&|<>12") == std::string::npos;
    const bool plain = is_operator || !NeedsQuotes(word, " \t\"&|<>^");
    line->append(plain ? word : Quoted(word, "\"\""));
  };
  return absl::StrCat(front, " /s ", *flag, " \"", absl::StrJoin(flag + 1, argv.end(), " ", add),
                      "\"");
}

absl::StatusOr<std::string> JoinBatchCommandLine(const std::vector<std::string>& argv) {
  std::vector<std::string> words;
  for (const std::string& word : argv) {
    if (word.find_first_of("\r\n") != std::string::npos) {
      return absl::InvalidArgumentError("a batch file cannot be given a line break");
    }
    // A doubled mark keeps both cmd and the C runtime inside the quotation.
    const bool plain = !words.empty() && !NeedsQuotes(word, " \t\v\f\"&|<>^()%!,;=");
    words.push_back(plain ? word : Quoted(word, "\"\""));
  }
  const std::string percent = absl::StrCat("%", kPercentVariable, "%");
  return absl::StrCat("cmd.exe /d /v:off /s /c \"",
                      absl::StrReplaceAll(absl::StrJoin(words, " "), {{"%", percent}}), "\"");
}

}  // namespace hangdog::platform
