#include "tests/fuzz/target.h"

#include <cstdlib>
#include <iostream>
#include <memory>

#include "absl/strings/escaping.h"
#include "hangdog/v1/coordinator.pb.h"
#include "hangdog/v1/note.pb.h"
#include "hangdog/v1/rendezvous.pb.h"
#include "re2/re2.h"
#include "server/render/html.h"
#include "server/render/json.h"
#include "server/render/text.h"

namespace hangdog::fuzz {
namespace {

// The page has a fixed number of these, so one more has come from the incident.
int CountScriptMarks(const std::string& html) {
  static const LazyRE2 kMark = {"(?i)</?script|<!--"};
  int count = 0;
  for (re2::StringPiece rest(html); RE2::FindAndConsume(&rest, *kMark);) ++count;
  return count;
}

}  // namespace

const std::map<std::string, Target>& Targets() {
  static const std::map<std::string, Target> targets = {
      {"address", {RunAddress}},
      {"calls", {RunCalls, {{"call", &v1::CallRequest::default_instance()}}}},
      {"devices", {RunDevices, {{"gpus", &v1::GpuInventory::default_instance()}}}},
      {"duration", {RunDuration}},
      {"frames", {RunFrames}},
      {"incident", {RunIncident, {{"incident", &v1::Incident::default_instance()}}}},
      {"incident_file", {RunIncidentFile}},
      {"log", {RunLog}},
      {"reports", {RunReports, {{"report", &v1::WatchRequest::default_instance()}}}},
      {"ring_bytes", {RunRingBytes}},
      {"ring_records", {RunRingRecords, {{"note", &v1::Note::default_instance()}}}},
      {"stacks", {RunStacks}},
  };
  return targets;
}

void Require(bool holds, std::string_view what) {
  if (holds) return;
  std::cerr << "It does not hold that " << what << "\n";
  std::abort();
}

void RequireSafeToPrint(const std::string& text) {
  static const LazyRE2 kSafe = {R"([\n\x20-\x7E\xA0-\x{10FFFF}]*)"};
  if (RE2::FullMatch(text, *kSafe)) return;
  Require(false, "this is safe to print: " + absl::CHexEscape(text));
}

void RequireSendable(const google::protobuf::Message& message) {
  const std::unique_ptr<google::protobuf::Message> received(message.New());
  Require(received->ParseFromString(message.SerializeAsString()), "a message can be received");
}

void ShowIncident(const v1::Incident& incident) {
  RequireSafeToPrint(render::VerdictText(incident, "incident-001.txt"));
  RequireSafeToPrint(render::RecoveredText(incident));
  RequireSafeToPrint(render::FullText(incident));
  Require(render::IncidentFromJson(render::ToJson(incident)).ok(), "its JSON can be read");
  static const int own_marks = CountScriptMarks(render::ToHtml({}));
  Require(CountScriptMarks(render::ToHtml({&incident})) == own_marks, "the page is escaped");
}

}  // namespace hangdog::fuzz
