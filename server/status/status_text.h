// What `hangdog status` and `hangdog dump` print. It ends in a line break, and is safe to print on
// a terminal.
#ifndef HANGDOG_SERVER_STATUS_STATUS_TEXT_H_
#define HANGDOG_SERVER_STATUS_STATUS_TEXT_H_

#include <string>

#include "hangdog/v1/view.pb.h"

namespace hangdog::status {

// Colour only repeats what the words say.
std::string StatusText(const v1::JobView& job, bool colour);

std::string StacksText(const v1::JobView& job, const v1::TakeStacksResponse& stacks);

// "job bert", "run 4312"
std::string JobTitle(const v1::JobView& job);

}  // namespace hangdog::status

#endif  // HANGDOG_SERVER_STATUS_STATUS_TEXT_H_
