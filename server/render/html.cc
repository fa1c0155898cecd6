#include "server/render/html.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "server/render/json.h"
#include "server/render/layout.h"
#include "server/render/page/document.h"
#include "server/render/stack_tree.h"
#include "server/render/text.h"
#include "server/render/without_stacks.h"

namespace hangdog::render {

v1::IncidentPage ToPage(const v1::Incident& incident) {
  v1::IncidentPage page;
  *page.mutable_incident() = WithoutStacks(incident);
  page.mutable_incident()->clear_sources();
  *page.mutable_stacks() = MergeStacks(incident);
  return page;
}

std::string ToHtml(const std::vector<const v1::Incident*>& incidents) {
  std::vector<std::string> pages;
  std::vector<std::string> texts;
  for (const v1::Incident* incident : incidents) {
    pages.push_back(ToCompactJson(ToPage(*incident)));
    texts.push_back(FullText(*incident));
  }
  const std::string title = incidents.empty() ? "no incident" : incidents[0]->summary();
  return page::SavedDocument({.title = "hangdog: " + Shortened(Harmless(title), 2 * kColumns),
                              .json = absl::StrCat("[", absl::StrJoin(pages, ","), "]"),
                              .text = absl::StrJoin(texts, "\n")});
}

}  // namespace hangdog::render
