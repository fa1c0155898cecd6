// All that touches the driver runs in a child: a hidden subcommand of hangdog itself, which hands
// back each message as a line of JSON. A child gives up after the seconds in its first argument, so
// that it does not outlast its parent. It ends with _Exit, as a driver can hang in exit handlers.
#ifndef HANGDOG_CLIENT_GPU_CHILD_H_
#define HANGDOG_CLIENT_GPU_CHILD_H_

#include <iostream>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/platform/subprocess.h"
#include "common/text/format.h"
#include "google/protobuf/util/json_util.h"

namespace hangdog::gpu {

// With no line break. Empty if the message cannot be written.
inline std::string MessageLine(const google::protobuf::Message& message) {
  std::string json;
  return google::protobuf::util::MessageToJsonString(message, &json).ok() ? json : "";
}

inline void PrintMessageLine(const google::protobuf::Message& message) {
  std::cout << MessageLine(message) << '\n' << std::flush;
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

inline std::string SecondsArgument(absl::Duration duration) {
  return absl::StrCat(absl::ToDoubleSeconds(duration));
}

// Why a child that did not time out gave no answer: "the query died of SIGSEGV".
inline std::string FailureText(const absl::StatusOr<platform::ProgramResult>& child) {
  if (!child.ok()) return ValidUtf8(std::string(child.status().message()));
  const auto [code, signal] = child->exit;
  if (signal != 0) return "the query died of " + platform::SignalName(signal);
  return absl::StrCat("the query ended with status ", code);
}

}  // namespace hangdog::gpu

#endif  // HANGDOG_CLIENT_GPU_CHILD_H_
