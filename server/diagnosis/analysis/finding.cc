#include "server/diagnosis/analysis/finding.h"

#include "absl/strings/str_cat.h"

namespace hangdog::diagnosis {

WaitKey KeyOf(const membership::Member& member, const v1::Wait& wait) {
  return {member.key(), member.membership->number(), wait.id()};
}

std::string SiteKey(const v1::Frame& site) { return absl::StrCat(site.file(), ":", site.line()); }

}  // namespace hangdog::diagnosis
