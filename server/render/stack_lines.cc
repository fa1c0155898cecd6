#include "server/render/stack_lines.h"

#include "absl/strings/str_cat.h"
#include "common/text/layout.h"
#include "re2/re2.h"

namespace hangdog::render {
namespace {

// Replaces all but the first `head` and the last `tail` lines, if that saves any.
void Fold(StackLines& lines, size_t head, size_t tail, const char* what) {
  if (lines.size() <= head + tail + 2) return;
  lines[head].Clear();
  lines[head].set_text(absl::StrCat("... ", lines.size() - head - tail, " more ", what));
  lines.erase(lines.begin() + static_cast<ptrdiff_t>(head) + 1,
              lines.end() - static_cast<ptrdiff_t>(tail));
}

StackLines RunLines(std::span<const v1::Frame* const> frames) {
  StackLines lines;
  for (size_t first = 0, end = 0; first < frames.size(); first = end) {
    while (end < frames.size() && SameFrame(*frames[first], *frames[end])) ++end;
    const v1::Frame& frame = *frames[first];
    v1::StackLine& line = lines.emplace_back();
    line.set_text(FrameText(frame));
    if (end - first > 1) absl::StrAppend(line.mutable_text(), " (", end - first, " times)");
    if (!frame.user_code()) continue;
    line.mutable_place()->set_file(frame.file());
    line.mutable_place()->set_line(frame.line());
  }
  return lines;
}

}  // namespace

bool SameFrame(const v1::Frame& a, const v1::Frame& b) {
  return a.line() == b.line() && a.function() == b.function() && a.file() == b.file();
}

std::string FrameText(const v1::Frame& frame) {
  static const LazyRE2 kLibraryRoot = {
      R"(^.*[/\\](?:(?:site|dist)-packages|python3\.\d+t?|Lib)[/\\])"};
  // C++ names can run to pages.
  constexpr size_t kMaxNameLength = 120;
  std::string text = Sanitized(frame.file());
  if (frame.native()) {
    text.erase(0, text.find_last_of("/\\") + 1);
  } else if (!frame.user_code()) {
    RE2::Replace(&text, *kLibraryRoot, "");
  }
  if (frame.line() > 0) absl::StrAppend(&text, ":", frame.line());
  if (!frame.function().empty()) {
    absl::StrAppend(&text, text.empty() ? "" : " in ",
                    Shortened(Sanitized(frame.function()), kMaxNameLength));
  }
  return frame.native() ? "[native] " + text : text;
}

StackLines FrameLines(std::span<const v1::Frame* const> frames, bool ends_stack) {
  StackLines lines;
  for (size_t first = 0, end = 0; first < frames.size(); first = end) {
    const v1::Frame& lead = *frames[first];
    while (end < frames.size() && frames[end]->user_code() == lead.user_code() &&
           frames[end]->native() == lead.native()) {
      ++end;
    }
    StackLines run = RunLines(frames.subspan(first, end - first));
    if (!lead.user_code()) {
      const bool innermost = ends_stack && end == frames.size();
      Fold(run, 2, innermost ? 10 : 2, lead.native() ? "native frames" : "library frames");
    }
    lines.insert(lines.end(), run.begin(), run.end());
  }
  Fold(lines, 30, 50, "lines");
  return lines;
}

}  // namespace hangdog::render
