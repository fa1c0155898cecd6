#include <algorithm>
#include <cstddef>

#include "absl/strings/ascii.h"
#include "client/agent/evidence/source_context.h"
#include "common/text/redactor.h"
#include "re2/re2.h"

namespace hangdog::agent {
namespace {

// Python allows fewer.
constexpr int kMaxNesting = 200;

bool IsNamePart(char c) { return absl::ascii_isalnum(c) || c == '_'; }

bool IsQuote(char c) { return c == '"' || c == '\''; }

// Ordinary words and small numbers, none of which speaks of a secret.
bool IsProse(std::string_view comment) {
  static const LazyRE2 kWords = {
      R"([\s#*/!(-]*(?:(?:[A-Za-z][a-z]{0,15}(?:'[a-z]{1,2})?|[A-Z]{2,5}s?|\d{1,4}))"
      R"((?:[_.-]?$|[_.-]|[\s.,:;!?()*-]*[\s()][\s(*-]*|[.,:;!?]$))*)"};
  static const LazyRE2 kTopic = {R"((?i)pass|\bpwd?\b|secret|token|key|auth|cred|log ?in|\bpin\b)"};
  return RE2::FullMatch(comment, *kWords) && !RE2::PartialMatch(comment, *kTopic);
}

class Scanner {
 public:
  Scanner(std::string_view source, Language language)
      : source_(source), python_(language == Language::kPython) {}

  std::string Run() {
    while (at_ < source_.size()) {
      if (IsQuote(source_[at_])) {
        TakeString();
      } else if (python_ ? Sees("#") : Sees("//")) {
        TakeComment(python_ ? 1 : 2, "\n");
      } else if (!python_ && Sees("/*")) {
        TakeComment(2, "*/");
      } else if (IsNamePart(source_[at_])) {
        TakeWord();
      } else {
        Keep(1);
      }
    }
    return result_;
  }

 private:
  bool Sees(std::string_view text) const { return source_.substr(at_).starts_with(text); }
  void Skip(size_t count) { at_ = std::min(at_ + count, source_.size()); }
  void SkipTo(std::string_view text) { at_ = std::min(source_.find(text, at_), source_.size()); }

  void Keep(size_t count) {
    result_ += source_.substr(at_, count);
    Skip(count);
  }

  // For what has been skipped since `begin`.
  void Blank(size_t begin) {
    bool has_dots = false;
    for (const char c : source_.substr(begin, at_ - begin)) {
      if (c == '\n' || (!has_dots && absl::ascii_isspace(c))) {
        result_ += c;
        has_dots = false;
      } else if (!has_dots) {
        result_ += "...";
        has_dots = true;
      }
    }
  }

  void TakeWord() {
    const size_t begin = at_;
    const bool is_number = absl::ascii_isdigit(source_[at_]);
    // C++ writes 1'000.
    while (at_ < source_.size() &&
           (IsNamePart(source_[at_]) || (is_number && !python_ && Sees("'")))) {
      ++at_;
    }
    const std::string_view word = source_.substr(begin, at_ - begin);
    const std::string_view gap = source_.substr(name_end_, begin - name_end_);
    if (is_number && word.size() >= 4 && gap.find_first_not_of(" =") == std::string_view::npos &&
        IsSecretName(name_)) {
      Blank(begin);
    } else {
      result_ += word;
    }
    name_ = word;
    name_end_ = at_;
  }

  void TakeComment(size_t opening, std::string_view closing) {
    Keep(opening);
    const size_t begin = at_;
    SkipTo(closing);
    if (const std::string_view comment = source_.substr(begin, at_ - begin); IsProse(comment)) {
      result_ += comment;
    } else {
      Blank(begin);
    }
    Keep(closing.size());
  }

  // The letters just before the quote, as in rb"" and u8R"()".
  std::string_view Prefix() const {
    size_t begin = at_;
    while (begin > 0 && IsNamePart(source_[begin - 1])) --begin;
    return source_.substr(begin, at_ - begin);
  }

  std::string_view Quote() const {
    return source_.substr(at_, python_ && (Sees(R"(""")") || Sees("'''")) ? 3 : 1);
  }

  void TakeString() {
    static const LazyRE2 kRaw = {"(?:u8|[uUL])?R"};
    size_t begin = at_;
    std::string closing(Quote());
    if (!python_ && Sees("\"") && RE2::FullMatch(Prefix(), *kRaw)) {
      SkipTo("(");
      closing = ")" + std::string(source_.substr(begin + 1, at_ - begin - 1)) + "\"";
      Skip(1);
      result_ += source_.substr(begin, at_ - begin);
      begin = at_;
      SkipTo(closing);
    } else {
      result_ += closing;
      begin += closing.size();
      SkipString(0);
    }
    Blank(begin);
    if (Sees(closing)) Keep(closing.size());
  }

  // From its opening quote up to its closing one, or to the end of a line that has none.
  void SkipString(int depth) {  // NOLINT(misc-no-recursion): `depth` bounds it.
    static const LazyRE2 kFormatted = {"(?i)[ft]r?|r[ft]"};
    const bool has_fields = python_ && RE2::FullMatch(Prefix(), *kFormatted);
    const std::string_view quote = Quote();
    Skip(quote.size());
    while (at_ < source_.size() && !Sees(quote) && (quote.size() == 3 || !Sees("\n"))) {
      if (Sees("\\\r\n")) {
        Skip(3);
      } else if ((Sees("\\") && !Sees("\\{")) || Sees("{{")) {
        Skip(2);
      } else if (has_fields && Sees("{")) {
        SkipField(depth + 1);
      } else {
        Skip(1);
      }
    }
  }

  // An f-string's {value:format}. From Python 3.12 on, the value may hold the f-string's own quote.
  void SkipField(int depth) {  // NOLINT(misc-no-recursion): `depth` bounds it.
    Skip(depth > kMaxNesting ? source_.size() : 1);
    int brackets = 0;
    bool in_format = false;
    while (at_ < source_.size() && (brackets > 0 || !Sees("}"))) {
      const char c = source_[at_];
      if (in_format && c == '{') {
        SkipField(depth + 1);
      } else if (in_format) {
        Skip(1);
      } else if (IsQuote(c)) {
        const size_t quote = Quote().size();
        SkipString(depth);
        Skip(quote);
      } else if (c == '#') {
        SkipTo("\n");
      } else {
        if (c == '(' || c == '[' || c == '{') ++brackets;
        if (c == ')' || c == ']' || c == '}') --brackets;
        in_format = c == ':' && brackets == 0;
        Skip(1);
      }
    }
    Skip(1);
  }

  const std::string_view source_;
  const bool python_;
  size_t at_ = 0;
  std::string result_;
  // The last word.
  std::string_view name_;
  size_t name_end_ = 0;
};

}  // namespace

std::string WithoutLiterals(std::string_view source, Language language) {
  return Scanner(source, language).Run();
}

}  // namespace hangdog::agent
