// Frames as sanitized lines of text.
#ifndef HANGDOG_SERVER_RENDER_STACK_LINES_H_
#define HANGDOG_SERVER_RENDER_STACK_LINES_H_

#include <span>
#include <string>
#include <vector>

#include "hangdog/v1/incident.pb.h"
#include "hangdog/v1/page.pb.h"

namespace hangdog::render {

using StackLines = std::vector<v1::StackLine>;

bool SameFrame(const v1::Frame& a, const v1::Frame& b);

// "/work/train.py:88 in save", or with a library's path shortened: "torch/serialization.py:5 in f".
std::string FrameText(const v1::Frame& frame);

// A line for each of `frames`, which are outermost first, with the user's marked. Recursion and the
// middle of a long run of library frames are folded. More is kept if the frames end their stack.
StackLines FrameLines(std::span<const v1::Frame* const> frames, bool ends_stack);

}  // namespace hangdog::render

#endif  // HANGDOG_SERVER_RENDER_STACK_LINES_H_
