#include "server/render/text.h"

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/text/words.h"
#include "server/render/layout.h"
#include "server/render/stack_lines.h"
#include "server/render/stack_tree.h"

namespace hangdog::render {
namespace {

using Rows = google::protobuf::RepeatedPtrField<v1::Row>;
using Sentences = google::protobuf::RepeatedPtrField<std::string>;

Lines HeadlineLines(const v1::Incident& incident, size_t longest) {
  // A headline that is only a little too long reads better, and greps better, in one piece.
  constexpr size_t kLongestUnbroken = 140;
  const std::string text = Shortened(
      Harmless(absl::StrCat("hangdog: ", incident.severity(), ": ", incident.summary())), longest);
  return Width(text) <= kLongestUnbroken ? Lines{text} : Wrap(text, "", "  ");
}

Lines RowLines(const Rows& rows, size_t most_lines) {
  const size_t count = rows.size();
  const size_t shown = count <= most_lines ? count : most_lines - 1;
  std::vector<const v1::Row*> first(rows.pointer_begin(),
                                    rows.pointer_begin() + static_cast<int>(shown));
  Lines lines = Table(first);
  if (shown < count) lines.push_back(absl::StrCat("  ... and ", count - shown, " more"));
  return lines;
}

// One paragraph of the leading sentences that fit. The first is cut short rather than left out.
Lines Fitting(const Sentences& sentences, size_t most_lines) {
  Lines lines;
  std::string text;
  for (const std::string& sentence : sentences) {
    absl::StrAppend(&text, " ", sentence);
    Lines longer = Wrap(text, "  ", "  ");
    if (longer.size() > most_lines && !lines.empty()) break;
    lines = std::move(longer);
    if (lines.size() > most_lines) {
      lines.resize(most_lines);
      lines.back() += " ...";
      break;
    }
  }
  for (std::string& line : lines) line = Shortened(std::move(line), 3 * kColumns);
  return lines;
}

// The most telling place, for a verdict that does not name it anywhere else.
Lines PlaceLine(const v1::Incident& incident, const std::string& verdict) {
  if (incident.locations().empty()) return {};
  v1::Frame place = incident.locations(0);
  const std::string text = Harmless(PlaceText(place));
  place.clear_function();
  if (absl::StrContains(verdict, Harmless(PlaceText(place)))) return {};
  return {Shortened("  at " + text, 2 * kColumns)};
}

Lines Closing(const v1::Incident& incident, std::string_view saved_path) {
  std::vector<std::string> parts;
  if (!incident.outcome().empty()) parts.push_back(incident.outcome() + ".");
  if (!saved_path.empty()) parts.push_back("Stacks and history: " + std::string(saved_path));
  if (parts.empty()) return {};
  return {Harmless("hangdog: " + absl::StrJoin(parts, " "))};
}

Lines Titled(std::string title, Lines lines) {
  if (!lines.empty()) lines.insert(lines.begin(), std::move(title));
  return lines;
}

Lines Bullets(const Sentences& sentences) {
  constexpr int kMostBullets = 100;
  Lines lines;
  for (int i = 0; i < std::min(sentences.size(), kMostBullets); ++i) {
    std::ranges::move(Wrap(sentences[i], "  - ", "    "), std::back_inserter(lines));
  }
  if (sentences.size() > kMostBullets) {
    lines.push_back(absl::StrCat("  ... and ", sentences.size() - kMostBullets, " more"));
  }
  return lines;
}

Lines LocationLines(const v1::Incident& incident) {
  constexpr int kMostLocations = 20;
  Lines lines;
  for (int i = 0; i < std::min(incident.locations_size(), kMostLocations); ++i) {
    lines.push_back("  " + FrameText(incident.locations(i)));
  }
  return lines;
}

Lines Particulars(const v1::Incident& incident) {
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
  constexpr size_t kMostLines = 200;
  const std::vector<absl::string_view> all =
      absl::StrSplit(absl::StripTrailingAsciiWhitespace(text), '\n');
  Lines lines;
  const auto add = [&](absl::string_view line) {
    lines.push_back(Shortened("  " + Harmless(std::string(line)), 2 * kColumns));
    absl::StripTrailingAsciiWhitespace(&lines.back());
  };
  for (size_t i = 0; i + 1 < std::min(all.size(), kMostLines); ++i) add(all[i]);
  if (all.size() > kMostLines) {
    add(absl::StrCat("... ", all.size() - kMostLines, " more lines are in the JSON file ..."));
  }
  add(all.back());
  return lines;
}

Lines AttachmentLines(const v1::Incident& incident) {
  constexpr int kMostAttachments = 50;
  const int shown = std::min(incident.attachments_size(), kMostAttachments);
  Lines lines;
  Lines missing;
  for (int i = 0; i < shown; ++i) {
    const v1::Attachment& attachment = incident.attachments(i);
    const std::string title = Shortened(Harmless(attachment.title()), kColumns);
    if (attachment.text().empty()) {
      const std::string why = attachment.missing().empty() ? "it was empty" : attachment.missing();
      missing.push_back(Shortened(absl::StrCat("  ", title, ": ", Harmless(why)), 3 * kColumns));
    } else {
      std::ranges::move(Titled(title, Quoted(attachment.text())), std::back_inserter(lines));
      lines.emplace_back();
    }
  }
  std::ranges::move(Titled("Asked for, but missing", missing), std::back_inserter(lines));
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
  constexpr size_t kFewestRows = 4;
  const Lines headline = HeadlineLines(incident, 3 * kColumns);
  const auto left = [&](size_t taken, size_t at_least) {
    taken += headline.size() - 1;
    return std::max(at_least, kBodyLines - std::min(kBodyLines, taken));
  };
  // The mend matters most. The rows get what it and the first evidence leave, and the rest of the
  // evidence gets what they leave.
  const size_t fewest_rows = std::min<size_t>(incident.rows_size(), kFewestRows);
  const size_t fewest_evidence = Fitting(incident.evidence(), 2).size();
  const Lines advice = Fitting(incident.advice(), left(fewest_rows + fewest_evidence, 3));
  Lines rows = RowLines(incident.rows(), left(advice.size() + fewest_evidence, kFewestRows));
  const size_t room = left(advice.size() + rows.size(), 2);
  Lines evidence = Fitting(incident.evidence(), room);
  // The rows of a crash are those of the ranks that wait.
  const Lines place = PlaceLine(incident, Paragraphs({headline, rows, evidence}));
  if (!place.empty() && room > 2) {
    evidence = Fitting(incident.evidence(), room - 1);
  } else if (!place.empty() && rows.size() > kFewestRows) {
    rows = RowLines(incident.rows(), rows.size() - 1);
  }
  rows.insert(rows.begin(), place.begin(), place.end());
  return Paragraphs({headline, rows, evidence, advice, Closing(incident, saved_path)});
}

std::string RecoveredText(const v1::Incident& incident) {
  const std::string outcome = incident.outcome().empty() ? "the job moved on" : incident.outcome();
  const std::string summary = Shortened(Harmless(incident.summary()), 2 * kColumns);
  return absl::StrCat("hangdog: recovered: ", Harmless(outcome), " (was: ", summary, ")\n");
}

std::string FullText(const v1::Incident& incident) {
  constexpr size_t kMostRows = 200;
  return Paragraphs({
      HeadlineLines(incident, 40 * kColumns),
      RowLines(incident.rows(), kMostRows),
      Titled("Evidence", Bullets(incident.evidence())),
      Titled("What to do", Bullets(incident.advice())),
      Titled("In your code", LocationLines(incident)),
      Closing(incident, ""),
      Particulars(incident),
      Titled("What hangdog cannot see in this job", Bullets(incident.limits())),
      Titled("Last calls, oldest first", RowLines(incident.history(), kMostRows)),
      Titled("Stacks, outermost call first (> marks your code)", StackTree(incident)),
      Titled("Stacks that could not be read in full from the running process",
             StackSources(incident)),
      AttachmentLines(incident),
  });
}

}  // namespace hangdog::render
