#include "common/text/redactor.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/text/format.h"

namespace hangdog {
namespace {

using google::protobuf::FieldDescriptor;

constexpr char kHidden[] = "(hidden)";
// A shorter value would be found all over ordinary text.
constexpr size_t kMinValueLength = 6;

// In each, the first group stays, what follows is hidden, and the second group stays too.
constexpr std::array kForms = {
    R"((-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----)(?s:.*?)(-----END|$))",
    // A password may hold a slash, and a message may be cut short in the middle of one.
    R"((://)(?:[^\s/:@'"\[]*:\d*[^\s\d/@'"][^\s'"]*|[^\s/?#'"]+)(@))",
    R"((://[\w.%-]+:)\d*[^\s\d/@'".(][^\s/@'"]*(\.\.\.))",
    R"((://[^\s?'"]*\?)[\w%](?:[^\s'"<>]*[^\s'"<>.,;:)])?())",
    // Python's requests names a URL without its host.
    R"((/[^\s?'"]*\?)[\w%.-]+=(?:[^\s'"<>]*[^\s'"<>.,;:)])?())",
    R"((/services/T[A-Z0-9]+/|/api/(?:v\d+/)?webhooks/|/webhookb2/|/hooks/|)"
    R"(hooks\.slack\.com/(?:triggers|workflows)/)[\w/@-]{16,}())",
    R"((/bot)\d{6,}:[\w-]{20,}())",
    R"((\b(?:hf_|gh[pousr]_|npm_|gsk_|r8_|[sr]k_(?:live|test)_))[[:alnum:]]{16,}())",
    R"((\b(?:sk-|github_pat_|glpat-|xox[a-z]-|xapp-|nvapi-|wandb_v1_|pypi-Ag|AIza|ya29\.))[\w-]{20,}())",
    R"((\b(?:AKIA|ASIA))[A-Z0-9]{16}\b())",
    R"((\bdapi)[0-9a-f]{32}())",
    R"((\beyJ)[\w-]{8,}\.[\w-]+(?:\.[\w-]*)?())",
    R"(((?i:authorization|cookie)\\?['"]?(?:\s*[:=]|,)\s*b?\\?['"])[^'"\n]+())",
    R"(((?i:authorization|cookie)[:=] *)[^\s'"(][^'"\n]*())",
    R"((\b[Bb]earer +)[\w.~+/-]+[A-Z\d][\w.~+/=-]*())",
    R"(((?:^|[\s'"])(?:-u|--user)['",= ]+[^\s:'"]+:)[^\s'"(][^\s'"]*())",
};

bool Matches(re2::StringPiece text, const LazyRE2& pattern) {
  return RE2::FullMatch(text, *pattern);
}

// "apiKey" and "Api-Key" become "api_key".
std::string SnakeCase(std::string_view name) {
  static const LazyRE2 kHump = {"([a-z0-9])([A-Z])"};
  std::string snake(name);
  RE2::GlobalReplace(&snake, *kHump, R"(\1_\2)");
  std::ranges::replace_if(snake, [](char c) { return c == '-' || c == '.'; }, '_');
  return absl::AsciiStrToLower(snake);
}

// Hides the second group of each match of `pattern` for which `is_secret`, given both, says so.
void HideWhere(const RE2& pattern,
               const std::function<bool(std::string_view, std::string_view)>& is_secret,
               std::string& text) {
  std::array<re2::StringPiece, 3> groups;
  std::string result;
  size_t copied = 0;
  size_t from = 0;
  while (pattern.Match(text, from, text.size(), RE2::UNANCHORED, groups.data(), groups.size())) {
    const std::string_view name(groups[1].data(), groups[1].size());
    std::string_view value(groups[2].data(), groups[2].size());
    // What is no secret may hold one, as in config={'password': 'abc'}.
    from = value.data() - text.data();
    if (!is_secret(name, value)) continue;
    const size_t end = from + value.size();
    const size_t quote = value.size() > 2 && (value[0] == '"' || value[0] == '\'') ? 1 : 0;
    absl::StrAppend(&result, text.substr(copied, from + quote - copied), kHidden);
    copied = end - (value.back() == value[0] ? quote : 0);
    from = end;
  }
  text = result + text.substr(copied);
}

// `lead` is a name with what stands between it and its value.
bool IsSecretValue(std::string_view lead, std::string_view value) {
  static const LazyRE2 kNothing = {R"((?i)none|null|true|false|''|""|\**|.?\(hidden\).?)"};
  static const LazyRE2 kWord = {"[A-Za-z][a-z]*[.:]?"};
  static const LazyRE2 kPassword = {"(?i).*(?:pass|pwd|secret).*"};
  const std::string_view name = lead.substr(0, lead.find_first_of("\\'\"]:=, \t"));
  if (Matches(value, kNothing)) return false;
  if (lead.find('=') != std::string_view::npos) {
    const std::string snake = SnakeCase(name);
    return IsSecretName(name) || snake == "sig" || snake.ends_with("signature");
  }
  // Such as "invalid token: expected a string" and "pass --password to log in".
  const bool is_prose =
      Matches(value, kWord) &&
      (value.size() < kMinValueLength || (!name.starts_with("--") && !Matches(name, kPassword)));
  return !is_prose && IsSecretName(name);
}

bool LooksRandom(std::string_view /*lead*/, std::string_view value) {
  return std::ranges::count_if(value, absl::ascii_isdigit) >= 2 &&
         std::ranges::any_of(value, absl::ascii_isalpha);
}

std::string WithoutForms(std::string text) {
  // The agent passes each string of each report through here, and nearly all are one plain word.
  if (text.size() < 16 && text.find_first_of(":=/? ") == std::string::npos) return text;
  struct Patterns {
    std::vector<std::unique_ptr<RE2>> forms;
    RE2 any_form{absl::StrJoin(kForms, "|"), RE2::Latin1};
  };
  static const Patterns& patterns = *[] {
    auto* made = new Patterns;
    for (const char* form : kForms) made->forms.push_back(std::make_unique<RE2>(form, RE2::Latin1));
    return made;
  }();
  if (RE2::PartialMatch(text, patterns.any_form)) {
    for (const auto& form : patterns.forms) RE2::GlobalReplace(&text, *form, R"(\1(hidden)\2)");
  }
  // NAME=value, NAME: value, 'NAME': 'value' and --NAME value.
  static const LazyRE2 kNamed = {
      R"(([\w.-]*(?i:pass\w*|pwd|secret|token|key|auth|credentials?|sig|signature|pat|dsn|webhook\w*))"
      R"(\\?['"]?\]?[ \t]*[:=][ \t]*(?:b\b)?|--[\w-]+(?:['"],)? +))"
      R"(("(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?|\\"[^"\n]*"|\([^)\n]*\)|)"
      R"([^\s'"=,;{\[-](?:[^\s'"]*[^\s'",;.)}\]])?))",
      RE2::Latin1};
  HideWhere(*kNamed, IsSecretValue, text);
  // Such as "incorrect API key provided: 3f9c...".
  static const LazyRE2 kMentioned = {
      R"(((?i:token|password|secret|key)(?: [a-z]+){0,2}['"]?[:= ]+['"]?)([[:alnum:]]{16,}[\w+/=-]*))",
      RE2::Latin1};
  HideWhere(*kMentioned, LooksRandom, text);
  return text;
}

// Hiding a part of one would only make hosts, or a frame and its source, fail to match.
bool IsIdentifier(const FieldDescriptor& field) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"agent", "backend", "dtype", "file", "function", "host",
                                       "job", "kind", "reduce_op", "severity", "source", "type"});
  return std::ranges::find(kNames, field.name()) != kNames.end();
}

}  // namespace

bool IsSecretName(std::string_view name) {
  static const LazyRE2 kSecret = {
      R"(.*(?:password|passwd|passphrase|secret|token|credentials?|webhook(?:_url)?|_pwd|_pat|_dsn|)"
      R"((?:api|access|secret|private|account|auth|app|license|subscription|encryption|signing|)"
      R"(master|shared)_?key)|(?:.*_)?auth|(?:db|smtp|user|admin)_?pass)"};
  // Those of a tokenizer.
  static const LazyRE2 kHarmless = {
      "(?:.*_)?(?:pad|eos|bos|unk|sep|cls|mask|start|end|next|last|first|special|image|per)_token"};
  // In lower case these are ordinary words, as in cache_key and forward_pass.
  static const LazyRE2 kVariable = {"[A-Z0-9_]+_(?:KEY|PASS)|[Pp]wd"};
  const std::string snake = SnakeCase(name);
  return Matches(name, kVariable) || (Matches(snake, kSecret) && !Matches(snake, kHarmless));
}

Redactor::Redactor(const std::vector<std::string>& environment) {
  std::vector<std::string> values;
  for (const std::string& entry : environment) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(entry, absl::MaxSplits('=', 1));
    if (!IsSecretName(parts.first)) continue;
    // A message may show it with its line breaks escaped, or with none.
    for (const absl::string_view line : absl::StrSplit(parts.second, '\n')) {
      values.push_back(ValidUtf8(std::string(absl::StripAsciiWhitespace(line))));
    }
  }
  std::erase_if(values, [](const std::string& value) { return value.size() < kMinValueLength; });
  if (values.empty()) return;
  // One may begin with another.
  std::ranges::sort(values, std::greater());
  for (std::string& value : values) {
    // A password such as "process" must leave "multiprocessing" alone.
    const char* edge = std::ranges::all_of(value, absl::ascii_islower) ? R"(\b)" : "";
    value = absl::StrCat(edge, RE2::QuoteMeta(value), edge);
  }
  values_ = std::make_unique<RE2>(absl::StrJoin(values, "|"), RE2::Latin1);
}

std::string Redactor::WithoutValues(std::string text) const {
  if (values_ && text.size() >= kMinValueLength) RE2::GlobalReplace(&text, *values_, kHidden);
  return text;
}

std::string Redactor::Redacted(std::string text) const {
  return WithoutForms(WithoutValues(std::move(text)));
}

// NOLINTNEXTLINE(misc-no-recursion): no message contains itself.
void Redactor::Redact(google::protobuf::Message& message) const {
  const auto& access = *message.GetReflection();
  // Source lines have lost their strings already, and `token=token` is no secret.
  const bool is_code = message.GetDescriptor() == v1::SourceExcerpt::descriptor();
  const auto redacted = [&](std::string text) {
    return is_code ? WithoutValues(std::move(text)) : Redacted(std::move(text));
  };
  std::vector<const FieldDescriptor*> fields;
  access.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const bool is_message = field->type() == FieldDescriptor::TYPE_MESSAGE;
    if (!is_message && (field->type() != FieldDescriptor::TYPE_STRING || IsIdentifier(*field))) {
      continue;
    }
    if (!field->is_repeated()) {
      if (is_message) {
        Redact(*access.MutableMessage(&message, field));
      } else {
        access.SetString(&message, field, redacted(access.GetString(message, field)));
      }
      continue;
    }
    for (int at = 0; at < access.FieldSize(message, field); ++at) {
      if (is_message) {
        Redact(*access.MutableRepeatedMessage(&message, field, at));
      } else {
        access.SetRepeatedString(&message, field, at,
                                 redacted(access.GetRepeatedString(message, field, at)));
      }
    }
  }
}

}  // namespace hangdog
