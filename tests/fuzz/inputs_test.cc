// Replays the seeds, and all that the fuzzer has ever found.

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <memory>
#include <string>
#include <vector>

#include "tests/fuzz/script.h"
#include "tests/fuzz/target.h"

namespace hangdog::fuzz {
namespace {

std::vector<std::string> TargetNames() {
  std::vector<std::string> names;
  for (const auto& [name, target] : Targets()) names.push_back(name);
  return names;
}

// A target passes over a message that does not parse, so a renamed field would go unnoticed.
void ExpectMessagesParse(const Grammar& grammar, const std::string& input) {
  for (const Step& step : ReadScript(input)) {
    const auto type = grammar.find(step.verb);
    if (type == grammar.end()) continue;
    EXPECT_TRUE(step.Read(*std::unique_ptr<google::protobuf::Message>(type->second->New())))
        << step.rest;
  }
}

using FuzzInputsTest = testing::TestWithParam<std::string>;

TEST_P(FuzzInputsTest, BreakNothing) {
  const Target& target = Targets().at(GetParam());
  int count = 0;
  for (const auto& entry :
       std::filesystem::directory_iterator(std::filesystem::path(INPUTS) / GetParam())) {
    // A target aborts, so this is the only way to learn at which input.
    std::cerr << entry.path().string() << "\n";
    std::ifstream file(entry.path(), std::ios::binary);
    const std::string input(std::istreambuf_iterator<char>(file), {});
    ExpectMessagesParse(target.grammar, input);
    target.run(input);
    ++count;
  }
  EXPECT_GT(count, 0);
}

INSTANTIATE_TEST_SUITE_P(Targets, FuzzInputsTest, testing::ValuesIn(TargetNames()),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace hangdog::fuzz
