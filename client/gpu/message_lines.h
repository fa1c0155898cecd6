// How a helper command hands messages to its parent: a line of JSON for each.
#ifndef HANGDOG_CLIENT_GPU_MESSAGE_LINES_H_
#define HANGDOG_CLIENT_GPU_MESSAGE_LINES_H_

#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "google/protobuf/util/json_util.h"

namespace hangdog::doctor {

// With no line break. Empty if the message cannot be written.
inline std::string MessageLine(const google::protobuf::Message& message) {
  std::string json;
  return google::protobuf::util::MessageToJsonString(message, &json).ok() ? json : "";
}

// The last line that is such a message: a driver may print lines of its own.
template <typename Message>
std::optional<Message> LastMessage(const std::string& output) {
  std::optional<Message> last;
  for (const absl::string_view line : absl::StrSplit(output, '\n', absl::SkipEmpty())) {
    Message message;
    if (google::protobuf::util::JsonStringToMessage(std::string(line), &message).ok()) {
      last = std::move(message);
    }
  }
  return last;
}

}  // namespace hangdog::doctor

#endif  // HANGDOG_CLIENT_GPU_MESSAGE_LINES_H_
