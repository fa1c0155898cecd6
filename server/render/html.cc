#include "server/render/html.h"

#include "absl/strings/str_join.h"
#include "common/text/layout.h"
#include "nlohmann/json.hpp"
#include "server/render/json.h"
#include "server/render/page/document.h"
#include "server/render/stack_tree.h"
#include "server/render/text.h"

namespace hangdog::render {

v1::IncidentPage ToPage(const v1::Incident& incident) {
  v1::IncidentPage page;
  *page.mutable_incident() = WithoutStacks(incident);
  page.mutable_incident()->clear_sources();
  *page.mutable_stacks() = MergeStacks(incident);
  return page;
}

std::string ToHtml(const std::vector<const v1::Incident*>& incidents) {
  auto pages = nlohmann::ordered_json::array();
  std::vector<std::string> texts;
  for (const v1::Incident* incident : incidents) {
    pages.push_back(nlohmann::ordered_json::parse(ToCompactJson(ToPage(*incident))));
    texts.push_back(FullText(*incident));
  }
  const std::string title = incidents.empty() ? "no incident" : incidents[0]->summary();
  return page::SavedDocument({.title = "hangdog: " + Shortened(Sanitized(title), 2 * kColumns),
                              .json = pages.dump(),
                              .text = absl::StrJoin(texts, "\n")});
}

}  // namespace hangdog::render
