// Writes to a fake process's rings what the adapter writes to a real one's.
#ifndef HANGDOG_TESTS_SCENARIOS_PROBE_WRITER_H_
#define HANGDOG_TESTS_SCENARIOS_PROBE_WRITER_H_

#include <map>
#include <string>

#include "absl/strings/substitute.h"
#include "google/protobuf/util/json_util.h"
#include "tests/client/agent/fakes.h"

namespace hangdog::sim {

class ProbeWriter {
 public:
  // Starts the process.
  ProbeWriter(agent::FakeSystem& system, agent::Pid pid, agent::Pid parent)
      : system_(system), process_(system.Start(pid, parent)) {
    system.OpenProbe(process_);
    Note(R"({"hello": {"parent_pid": $0, "library_roots": ["/hangdog", "/python"]}})", parent);
  }

  agent::FakeSystem& system() { return system_; }
  agent::FakeProcess& process() const { return process_; }

  // A Note as JSON, with $0 and so on for the arguments.
  template <typename... Arguments>
  void Note(absl::string_view format, const Arguments&... arguments) {
    system_.Note(process_, absl::Substitute(format, arguments...));
  }
  void Record(const HangdogEvent& event) { system_.Record(process_, event); }

  static std::string Json(const google::protobuf::Message& message) {
    std::string json;
    return google::protobuf::util::MessageToJsonString(message, &json).ok() ? json : "";
  }
  static std::string Frame(int line) {
    return absl::Substitute(R"({"file": "train.py", "line": $0})", line);
  }

  // The numbers by which events refer to these.
  uint32_t Site(int line) { return Define(R"("site": )" + Frame(line)); }
  uint32_t Name(const std::string& name) {
    return name.empty() ? 0 : Define(absl::Substitute(R"("name": "$0")", name));
  }

 private:
  uint32_t Define(const std::string& field) {
    const auto [entry, is_new] = definitions_.try_emplace(field, definitions_.size() + 1);
    if (is_new) Note(R"({"definition": {"id": $0, $1}})", entry->second, field);
    return entry->second;
  }

  agent::FakeSystem& system_;
  agent::FakeProcess& process_;
  std::map<std::string, uint32_t> definitions_;
};

}  // namespace hangdog::sim

#endif  // HANGDOG_TESTS_SCENARIOS_PROBE_WRITER_H_
