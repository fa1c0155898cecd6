#include "server/render/text.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/text/format.h"
#include "common/text/layout.h"
#include "server/render/stack_lines.h"
#include "server/render/stack_tree.h"

namespace hangdog::render {
namespace {

using Rows = google::protobuf::RepeatedPtrField<v1::Row>;
using Sentences = google::protobuf::RepeatedPtrField<std::string>;

Lines HeadlineLines(const v1::Incident& incident, size_t longest) {
  // A headline that is only a little too long reads better, and greps better, in one piece.
  constexpr size_t kMaxUnwrappedWidth = 140;
  const std::string text = Shortened(
      Sanitized(absl::StrCat("hangdog: ", incident.severity(), ": ", incident.summary())), longest);
  return Width(text) <= kMaxUnwrappedWidth ? Lines{text} : Wrap(text, "", "  ");
}

Lines RowLines(const Rows& rows, size_t max_lines) {
  constexpr size_t kMaxCellWidth = 160;
  // One long cell must not push the others off the screen.
  constexpr size_t kMaxColumnWidth = 48;
  const size_t count = rows.size();
  const size_t shown = count <= max_lines ? count : max_lines - 1;
  std::vector<std::vector<std::string>> table;
  for (const v1::Row& row : rows | std::views::take(shown)) {
    std::string place = PlaceText(row.where());
    if (!row.remark().empty())
      absl::StrAppend(&place, place.empty() ? "(" : " (", row.remark(), ")");
    table.push_back({row.who(), row.what(), place});
    for (std::string& cell : table.back()) cell = Shortened(Sanitized(cell), kMaxCellWidth);
  }
  Lines lines = Columns(table, 3, kMaxColumnWidth);
  if (shown < count) lines.push_back(absl::StrCat("  ... and ", count - shown, " more"));
  return lines;
}

// One paragraph of the leading sentences that fit. The first is cut short rather than left out.
Lines FittingSentences(const Sentences& sentences, size_t max_lines) {
  Lines lines;
  std::string text;
  for (const std::string& sentence : sentences) {
    absl::StrAppend(&text, " ", sentence);
    Lines longer = Wrap(text, "  ", "  ");
    if (longer.size() > max_lines && !lines.empty()) break;
    lines = std::move(longer);
    if (lines.size() > max_lines) {
      lines.resize(max_lines);
      lines.back() += " ...";
      break;
    }
  }
  for (std::string& line : lines) line = Shortened(std::move(line), 3 * kColumns);
  return lines;
}

// The most relevant place, for a verdict that does not name it anywhere else.
Lines PlaceLine(const v1::Incident& incident, const std::string& verdict) {
  if (incident.locations().empty()) return {};
  v1::Frame place = incident.locations(0);
  const std::string text = Sanitized(PlaceText(place));
  place.clear_function();
  if (absl::StrContains(verdict, Sanitized(PlaceText(place)))) return {};
  return {Shortened("  at " + text, 2 * kColumns)};
}

Lines Closing(const v1::Incident& incident, std::string_view saved_path) {
  std::vector<std::string> parts;
  if (!incident.outcome().empty()) parts.push_back(incident.outcome() + ".");
  if (!saved_path.empty()) parts.push_back("Stacks and history: " + std::string(saved_path));
  if (parts.empty()) return {};
  return {Sanitized("hangdog: " + absl::StrJoin(parts, " "))};
}

Lines Titled(std::string title, Lines lines) {
  if (!lines.empty()) lines.insert(lines.begin(), std::move(title));
  return lines;
}

Lines Bullets(const Sentences& sentences) {
  constexpr int kMaxBullets = 100;
  Lines lines;
  for (int i = 0; i < std::min(sentences.size(), kMaxBullets); ++i) {
    Append(Wrap(sentences[i], "  - ", "    "), lines);
  }
  if (sentences.size() > kMaxBullets) {
    lines.push_back(absl::StrCat("  ... and ", sentences.size() - kMaxBullets, " more"));
  }
  return lines;
}

Lines LocationLines(const v1::Incident& incident) {
  constexpr int kMaxLocations = 20;
  Lines lines;
  for (int i = 0; i < std::min(incident.locations_size(), kMaxLocations); ++i) {
    lines.push_back("  " + FrameText(incident.locations(i)));
  }
  return lines;
}

Lines KindLines(const v1::Incident& incident) {
  std::string text = absl::StrCat("Kind: ", incident.kind(), ".");
  if (!incident.culprit_ranks().empty()) {
    const auto& ranks = incident.culprit_ranks();
    absl::StrAppend(&text, " To blame: ", RanksText({ranks.begin(), ranks.end()}), ".");
  }
  if (!incident.time().empty()) absl::StrAppend(&text, " Reported at ", incident.time(), ".");
  if (incident.recovered()) absl::StrAppend(&text, " The job has moved on since.");
  return Wrap(text, "", "");
}

// Another tool's text, with its own layout. Its last line may say that it was cut short.
Lines Quoted(const std::string& text) {
  constexpr size_t kMaxLines = 200;
  const std::vector<absl::string_view> all =
      absl::StrSplit(absl::StripTrailingAsciiWhitespace(text), '\n');
  Lines lines;
  const auto add = [&](absl::string_view line) {
    lines.push_back(Shortened("  " + Sanitized(std::string(line)), 2 * kColumns));
    absl::StripTrailingAsciiWhitespace(&lines.back());
  };
  for (size_t i = 0; i + 1 < std::min(all.size(), kMaxLines); ++i) add(all[i]);
  if (all.size() > kMaxLines) {
    add(absl::StrCat("... ", all.size() - kMaxLines, " more lines are in the JSON file ..."));
  }
  add(all.back());
  return lines;
}

Lines AttachmentLines(const v1::Incident& incident) {
  constexpr int kMaxAttachments = 50;
  const int shown = std::min(incident.attachments_size(), kMaxAttachments);
  Lines lines;
  Lines missing;
  for (int i = 0; i < shown; ++i) {
    const v1::Attachment& attachment = incident.attachments(i);
    const std::string title = Shortened(Sanitized(attachment.title()), kColumns);
    if (attachment.text().empty()) {
      const std::string why = attachment.missing().empty() ? "it was empty" : attachment.missing();
      missing.push_back(Shortened(absl::StrCat("  ", title, ": ", Sanitized(why)), 3 * kColumns));
    } else {
      Append(Titled(title, Quoted(attachment.text())), lines);
      lines.emplace_back();
    }
  }
  Append(Titled("Asked for, but missing", missing), lines);
  if (const int more = incident.attachments_size() - shown; more > 0) {
    lines.push_back(absl::StrCat("... and ", more, " more attachments in the JSON file"));
  }
  if (!lines.empty() && lines.back().empty()) lines.pop_back();
  return lines;
}

}  // namespace

std::string VerdictText(const v1::Incident& incident, std::string_view saved_path) {
  // Of 15 lines, the headline, the last line and four blank ones leave these.
  constexpr size_t kBodyLines = 9;
  constexpr size_t kMinRows = 4;
  const Lines headline = HeadlineLines(incident, 3 * kColumns);
  const auto left = [&](size_t taken, size_t at_least) {
    taken += headline.size() - 1;
    return std::max(at_least, kBodyLines - std::min(kBodyLines, taken));
  };
  // The advice matters most. The rows get what it and the first evidence leave, and the rest of the
  // evidence gets what they leave.
  const size_t min_rows = std::min<size_t>(incident.rows_size(), kMinRows);
  const size_t min_evidence = FittingSentences(incident.evidence(), 2).size();
  const Lines advice = FittingSentences(incident.advice(), left(min_rows + min_evidence, 3));
  Lines rows = RowLines(incident.rows(), left(advice.size() + min_evidence, kMinRows));
  const size_t room = left(advice.size() + rows.size(), 2);
  Lines evidence = FittingSentences(incident.evidence(), room);
  // The rows of a crash are those of the ranks that wait.
  const Lines place = PlaceLine(incident, Paragraphs({headline, rows, evidence}));
  if (!place.empty() && room > 2) {
    evidence = FittingSentences(incident.evidence(), room - 1);
  } else if (!place.empty() && rows.size() > kMinRows) {
    rows = RowLines(incident.rows(), rows.size() - 1);
  }
  rows.insert(rows.begin(), place.begin(), place.end());
  return Paragraphs({headline, rows, evidence, advice, Closing(incident, saved_path)});
}

std::string RecoveredText(const v1::Incident& incident) {
  const std::string outcome = incident.outcome().empty() ? "the job moved on" : incident.outcome();
  const std::string summary = Shortened(Sanitized(incident.summary()), 2 * kColumns);
  return absl::StrCat("hangdog: recovered: ", Sanitized(outcome), " (was: ", summary, ")\n");
}

v1::Incident Headline(const v1::Incident& incident) {
  v1::Incident headline;
  headline.set_kind(incident.kind());
  headline.set_severity(incident.severity());
  headline.set_recovered(incident.recovered());
  headline.set_outcome(incident.outcome());
  *headline.mutable_culprit_ranks() = incident.culprit_ranks();
  return headline;
}

bool IsNewVerdict(const v1::Incident& before, const v1::Incident& now) {
  return before.kind() != now.kind() || before.severity() != now.severity() ||
         !std::ranges::equal(before.culprit_ranks(), now.culprit_ranks());
}

std::string UpdateText(const v1::Incident& before, const v1::Incident& now,
                       const std::string& verdict) {
  std::string recovery = now.recovered() && !before.recovered() ? RecoveredText(now) : "";
  if (IsNewVerdict(before, now)) return verdict + recovery;
  if (now.recovered() || now.outcome() == before.outcome()) return recovery;
  return absl::StrCat("hangdog: ", Sanitized(now.outcome()), ".\n");
}

std::string ExplanationText(const v1::IncidentList& causes, const std::vector<std::string>& notes) {
  const auto indented = [](const std::string& text) { return Wrap(text, "  ", "  "); };
  std::vector<Lines> paragraphs;
  for (const v1::Incident& incident : causes.incidents()) {
    const char* const order = paragraphs.empty() ? "first cause" : "also";
    paragraphs.push_back(
        Wrap(absl::StrCat("hangdog: ", order, ": ", incident.summary()), "", "  "));
    Lines& facts = paragraphs.emplace_back();
    if (!incident.locations().empty()) facts = indented("At " + PlaceText(incident.locations(0)));
    Append(indented(absl::StrJoin(incident.evidence(), " ")), facts);
    paragraphs.push_back(indented(absl::StrJoin(incident.advice(), " ")));
  }
  for (const std::string& note : notes) {
    paragraphs.push_back(paragraphs.empty() ? Lines{"hangdog: " + note} : indented(note));
  }
  return Paragraphs(paragraphs);
}

std::string FullText(const v1::Incident& incident) {
  constexpr size_t kMaxRows = 200;
  return Paragraphs({
      HeadlineLines(incident, 40 * kColumns),
      RowLines(incident.rows(), kMaxRows),
      Titled("Evidence", Bullets(incident.evidence())),
      Titled("What to do", Bullets(incident.advice())),
      Titled("In your code", LocationLines(incident)),
      Closing(incident, ""),
      KindLines(incident),
      Titled("What hangdog cannot see in this job", Bullets(incident.limits())),
      Titled("Last calls, oldest first", RowLines(incident.history(), kMaxRows)),
      Titled("Stacks, outermost call first (> marks your code)", StackTree(incident)),
      Titled("Stacks that could not be read in full from the running process",
             StackSources(incident)),
      AttachmentLines(incident),
  });
}

}  // namespace hangdog::render
