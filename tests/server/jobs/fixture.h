// A job registry on a fake clock, with its state in a folder, and callers that keep their answers.
#ifndef HANGDOG_TESTS_SERVER_JOBS_FIXTURE_H_
#define HANGDOG_TESTS_SERVER_JOBS_FIXTURE_H_

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "server/jobs/call_router.h"
#include "server/storage/schema.h"

namespace hangdog::jobs {

using Answers = std::map<std::string, v1::CallResponse>;

class FakeResponder final : public rendezvous::Responder {
 public:
  explicit FakeResponder(Answers& by_client) : by_client_(by_client) {}
  void Send(std::span<v1::CallResponse> answers) override {
    for (const v1::CallResponse& answer : answers) by_client_[answer.client()] = answer;
  }

 private:
  Answers& by_client_;
};

class RegistryFixture : public testing::Test {
 public:
  RegistryFixture() { Restart(); }
  ~RegistryFixture() override {
    Stop();
    std::filesystem::remove_all(folder);
  }

  void Stop() {
    streams.clear();
    registry.reset();
  }

  void Restart() {
    Stop();
    registry.emplace(
        *storage::OpenState(folder),
        RegistryOptions{.monotonic_clock = [this] { return now; },
                        .wall_clock = [this] { return now + clock_jump; },
                        .keep_jobs = absl::Hours(24),
                        .on_expiry = [this](const auto& job) { expired.push_back(job.name); }});
  }

  void Pass(absl::Duration time) {
    now += time;
    registry->Tick();
  }

  // Each client has a stream of its own. `text` is a CallRequest, whose job is "job" unless it
  // says.
  const v1::CallResponse* Call(const std::string& client, const std::string& text) {
    v1::CallRequest call;
    EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &call)) << text;
    if (call.job().empty()) call.set_job("job");
    if (call.sequence() == 0) call.set_sequence(++sequence);
    call.set_client(client);
    answers.erase(client);
    streams.try_emplace(client, *registry, std::make_shared<FakeResponder>(answers))
        .first->second.Call(call);
    return Answer(client);
  }

  // Null while the call waits.
  const v1::CallResponse* Answer(const std::string& client) const {
    const auto found = answers.find(client);
    return found == answers.end() ? nullptr : &found->second;
  }

  const std::filesystem::path folder = std::filesystem::temp_directory_path() /
                                       ("hangdog_test_" + std::to_string(std::random_device()()));
  absl::Time now = absl::FromUnixSeconds(1800000000);
  absl::Duration clock_jump;
  std::optional<JobRegistry> registry;
  Answers answers;
  std::map<std::string, CallRouter> streams;
  std::vector<std::string> expired;
  int64_t sequence = 1000;
};

inline testing::Matcher<const v1::CallResponse*> Fails(v1::Fault fault, const std::string& words) {
  return testing::AllOf(testing::Property(&v1::CallResponse::fault, fault),
                        testing::Property(&v1::CallResponse::message, testing::HasSubstr(words)));
}

// The answer's values and number, or its message.
inline std::string Shown(const v1::CallResponse* answer) {
  if (answer == nullptr) return "waits";
  v1::CallResponse rest = *answer;
  rest.clear_client();
  rest.clear_sequence();
  return rest.has_assignment() ? rest.assignment().ShortDebugString() : rest.ShortDebugString();
}

}  // namespace hangdog::jobs

#endif  // HANGDOG_TESTS_SERVER_JOBS_FIXTURE_H_
