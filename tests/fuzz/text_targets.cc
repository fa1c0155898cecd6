// The parsers that keep nothing from one call to the next.

#include <algorithm>
#include <sstream>
#include <string>

#include "client/relay/messages.h"
#include "client/stacks/readers.h"
#include "client/supervisor/duration.h"
#include "common/rpc/address.h"
#include "common/rpc/limits.h"
#include "common/text/gpu_advice.h"
#include "hangdog/v1/note.pb.h"
#include "server/explain/explain.h"
#include "server/render/json.h"
#include "server/render/text.h"
#include "server/wording/log_verdict.h"
#include "tests/fuzz/script.h"
#include "tests/fuzz/target.h"

namespace hangdog::fuzz {

void RunAddress(std::string_view input) {
  const absl::StatusOr<HostPort> address = ParseAddress(input);
  if (!address.ok()) return;
  Require(address->port >= 0 && address->port <= 65535, "the port is one");
  const absl::StatusOr<HostPort> again = ParseAddress(address->text());
  Require(again.ok() && again->text() == address->text(), "an address reads back");
  Require(IsLoopback(again->host) == IsLoopback(address->host), "it names the same machine");
}

void RunDevices(std::string_view input) {
  v1::GpuInventory gpus;
  for (const Step& step : ReadScript(input)) {
    if (step.verb == "gpus") step.Read(gpus);
    if (step.verb != "launch") continue;
    const std::vector<int64_t> numbers = step.Numbers(2);
    const GpuDemand demand{static_cast<int>(std::clamp<int64_t>(numbers[0], 1, 64)),
                           static_cast<int>(std::clamp<int64_t>(numbers[1], 0, INT32_MAX))};
    if (const auto refusal = RefuseLaunch(gpus, demand)) {
      RequireSendable(*refusal);
      ShowIncident(*refusal);
    }
    RequireSendable(SharedDeviceIncident(gpus, demand, {0, 1}, 0));
    v1::Note note;
    note.set_notice(TooFewGpusNotice(gpus, demand.ranks).value_or(""));
    RequireSendable(note);
  }
}

void RunDuration(std::string_view input) {
  const auto duration = supervisor::ParseDuration(std::string(input));
  if (!duration) return;
  Require(*duration > absl::ZeroDuration(), "a duration is positive");
  // This is how the supervisor passes it to the agent.
  const auto again = supervisor::ParseDuration(absl::FormatDuration(*duration));
  Require(again.has_value(), "a duration reads back");
  const absl::Duration rounding = absl::Nanoseconds(1) + *duration * 1e-12;
  Require(*again == *duration || absl::AbsDuration(*again - *duration) <= rounding,
          "it reads back the same");
}

void RunFrames(std::string_view input) {
  const auto fields = framing::DecodeFields(input);
  if (!fields) return;
  Require(framing::EncodeFrame(*fields).substr(framing::kLengthBytes) == input,
          "a frame reads back");
  absl::StatusOr<v1::CallRequest> call = relay::ParseCall(*fields);
  if (!call.ok()) return;
  call->set_job("job");
  call->set_client("client");
  if (call->has_join()) call->mutable_join()->set_host("host");
  if (CheckCall(*call).ok()) RequireSendable(*call);
  Require(relay::AnswerFields(*call, {}).at(0) == "ok", "an empty answer is no fault");
}

void RunIncidentFile(std::string_view input) {
  const absl::StatusOr<v1::IncidentList> list = render::IncidentListFromJson(input);
  if (!list.ok()) return;
  for (const v1::Incident& incident : list->incidents()) ShowIncident(incident);
}

void RunIncident(std::string_view input) {
  for (const Step& step : ReadScript(input)) RunIncidentFile(step.rest);
}

void RunLog(std::string_view input) {
  std::istringstream log{std::string(input)};
  const absl::StatusOr<wording::LogVerdict> explanation =
      wording::DescribeLog(explain::Explain(log));
  if (!explanation.ok()) return;
  RequireSafeToPrint(render::ExplanationText(explanation->causes, explanation->notes));
  if (explanation->causes.incidents().empty()) return;
  Require(render::IncidentListFromJson(render::ToJson(explanation->causes)).ok(),
          "its JSON can be read");
}

void RunStacks(std::string_view input) {
  for (const v1::ThreadStack& stack : stacks::ParseFaulthandlerDump(input)) RequireSendable(stack);
  for (const stacks::PythonThread& thread : stacks::ParsePySpyDump(std::string(input), 40)) {
    RequireSendable(thread.stack);
  }
}

}  // namespace hangdog::fuzz
