#ifndef HANGDOG_TESTS_FUZZ_TARGET_H_
#define HANGDOG_TESTS_FUZZ_TARGET_H_

// A fuzz target takes any bytes through one of hangdog's parsers, and on through what uses them.

#include <map>
#include <string>
#include <string_view>

#include "google/protobuf/message.h"
#include "hangdog/v1/incident.pb.h"

namespace hangdog::fuzz {

// For an input that is a script: the message that follows each verb. Numbers follow other verbs.
using Grammar = std::map<std::string, const google::protobuf::Message*>;

struct Target {
  // Aborts if something is wrong.
  void (*run)(std::string_view input);
  // Empty if the input is plain bytes.
  Grammar grammar;
};

// By the name of their folder in inputs/.
const std::map<std::string, Target>& Targets();

void Require(bool holds, std::string_view what);

// UTF-8, with no control character but line breaks.
void RequireSafeToPrint(const std::string& text);

// Protobuf refuses a whole message for one string that is not UTF-8.
void RequireSendable(const google::protobuf::Message& message);

// As text, JSON and HTML.
void ShowIncident(const v1::Incident& incident);

// README.md describes their inputs.
void RunAddress(std::string_view input);
void RunCalls(std::string_view input);
void RunDevices(std::string_view input);
void RunDuration(std::string_view input);
void RunFrames(std::string_view input);
void RunIncident(std::string_view input);
void RunIncidentFile(std::string_view input);
void RunLog(std::string_view input);
void RunReports(std::string_view input);
void RunRingBytes(std::string_view input);
void RunRingRecords(std::string_view input);
void RunStacks(std::string_view input);

}  // namespace hangdog::fuzz

#endif  // HANGDOG_TESTS_FUZZ_TARGET_H_
