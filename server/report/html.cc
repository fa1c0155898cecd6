#include "server/report/html.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "google/protobuf/util/field_mask_util.h"
#include "server/report/json.h"
#include "server/report/layout.h"
#include "server/report/stack_tree.h"
#include "server/report/text.h"
#include "server/web/page/document.h"

namespace hangdog::report {

v1::IncidentPage ToPage(const v1::Incident& incident) {
  // The processes can be megabytes, so they are never copied.
  google::protobuf::FieldMask others;
  for (int i = 0; i < v1::Incident::descriptor()->field_count(); ++i) {
    const auto& field = *v1::Incident::descriptor()->field(i);
    if (field.number() != v1::Incident::kProcessesFieldNumber) others.add_paths(field.name());
  }
  v1::IncidentPage page;
  google::protobuf::util::FieldMaskUtil::MergeMessageTo(incident, others, {},
                                                        page.mutable_incident());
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

}  // namespace hangdog::report
