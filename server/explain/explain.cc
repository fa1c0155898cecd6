#include "server/explain/explain.h"

#include <algorithm>
#include <iterator>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/text/words.h"
#include "server/explain/causes.h"
#include "server/explain/collector.h"
#include "server/explain/decoder.h"
#include "server/explain/incidents.h"
#include "server/explain/unescaper.h"
#include "server/render/layout.h"

namespace hangdog::explain {
namespace {

using render::Lines;

std::vector<std::string> Leads(const Findings& findings) {
  std::vector<std::string> leads;
  if (findings.hangdogs_line > 0) {
    leads.push_back(
        absl::StrCat("hangdog watched this run and stopped it. Its verdict is above line ",
                     findings.hangdogs_line, ", and hangdog report PATH shows the saved report."));
  }
  for (const auto& [cause, tally] : findings.tallies) {
    if (tally.fatal) continue;
    leads.push_back(SightingsText(tally.quote, tally.seen) + " The job seems to have gone on.");
  }
  const auto last = std::ranges::max_element(
      findings.crashes, {}, [](const auto& entry) { return entry.second.position; });
  if (last == findings.crashes.end()) return leads;
  const Crash& crash = last->second;
  const std::string place = crash.frames.empty() ? "" : " at " + PlaceText(crash.frames[0]);
  leads.push_back(absl::StrCat("Its last exception is \"", CrashText(crash), "\"", place,
                               ", on line ", crash.line, "."));
  return leads;
}

Lines Paragraph(const std::string& text) { return render::Wrap(text, "  ", "  "); }

}  // namespace

absl::StatusOr<Explanation> Explain(std::istream& log) {
  // Small enough that each step finds the last one's output in the cache.
  std::string block(size_t{1} << 16, '\0');
  const auto next = [&] {
    log.read(block.data(), std::ssize(block));
    return std::string_view(block).substr(0, log.gcount());
  };
  std::string_view bytes = next();
  absl::StatusOr<Decoder> decoder = Decoder::For(bytes);
  if (!decoder.ok()) return decoder.status();
  Unescaper unescaper;
  Collector collector;
  for (; !bytes.empty(); bytes = next()) {
    collector.Add(unescaper.Unescape(decoder->Decode(bytes), false));
  }
  if (log.bad()) return absl::DataLossError("reading it failed");
  Findings findings = collector.Finish(unescaper.Unescape("", true));
  Explanation explanation = {.line_count = findings.line_count,
                             .leads = Leads(findings),
                             .watched = findings.hangdogs_line > 0};
  explanation.causes = Causes(std::move(findings));
  return explanation;
}

std::string ExplanationText(const Explanation& explanation) {
  std::vector<Lines> paragraphs;
  for (const v1::Incident& incident : explanation.causes.incidents()) {
    const char* const order = paragraphs.empty() ? "first cause" : "also";
    paragraphs.push_back(
        render::Wrap(absl::StrCat("hangdog: ", order, ": ", incident.summary()), "", "  "));
    Lines& facts = paragraphs.emplace_back();
    if (!incident.locations().empty()) facts = Paragraph("At " + PlaceText(incident.locations(0)));
    std::ranges::move(Paragraph(absl::StrJoin(incident.evidence(), " ")),
                      std::back_inserter(facts));
    paragraphs.push_back(Paragraph(absl::StrJoin(incident.advice(), " ")));
  }
  if (!paragraphs.empty()) return render::Paragraphs(paragraphs);

  const std::string length = CountText(static_cast<int64_t>(explanation.line_count), "line");
  paragraphs.push_back({"hangdog: no known cause in this log (" + length + ")"});
  for (const std::string& lead : explanation.leads) paragraphs.push_back(Paragraph(lead));
  if (explanation.watched) return render::Paragraphs(paragraphs);
  paragraphs.push_back(Paragraph(
      "Errors go to stderr, so save both streams: COMMAND > train.log 2>&1. A hang prints nothing: "
      "to catch one, start the job with hangdog run -- COMMAND."));
  return render::Paragraphs(paragraphs);
}

}  // namespace hangdog::explain
