#ifndef HANGDOG_TESTS_FUZZ_SCRIPT_H_
#define HANGDOG_TESTS_FUZZ_SCRIPT_H_

// An input of several steps. Each line is a verb, and then a message as JSON or some numbers.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "google/protobuf/message.h"

namespace hangdog::fuzz {

struct Step {
  std::string verb;
  std::string rest;

  bool Read(google::protobuf::Message& message) const;
  // Exactly `count`, with 0 for those that are missing.
  std::vector<int64_t> Numbers(size_t count) const;
  // The first number, as milliseconds, from 0 to a day.
  absl::Duration Time() const;
};

std::vector<Step> ReadScript(std::string_view input);
std::string WriteScript(const std::vector<Step>& steps);

}  // namespace hangdog::fuzz

#endif  // HANGDOG_TESTS_FUZZ_SCRIPT_H_
