#ifndef HANGDOG_TESTS_FUZZ_MUTATOR_H_
#define HANGDOG_TESTS_FUZZ_MUTATOR_H_

// Changes a script so that it still parses, which random bytes seldom do.

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "tests/fuzz/script.h"
#include "tests/fuzz/target.h"

// libFuzzer's own, which draws on the strings that the code has compared its input with.
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace hangdog::fuzz {

class Mutator {
 public:
  Mutator(const Grammar& grammar, unsigned seed) : grammar_(grammar), random_(seed) {}

  void Mutate(std::vector<Step>& steps);
  // Puts some of `other` among `steps`.
  void Cross(std::vector<Step>& steps, const std::vector<Step>& other);

 private:
  using Message = google::protobuf::Message;
  using Field = google::protobuf::FieldDescriptor;

  size_t Below(size_t limit) { return random_() % limit; }
  void MutateStep(Step& step);
  void MutateField(Message& message, const Field& field);
  void SetScalar(Message& message, const Field& field);
  int64_t Integer(int64_t old);
  double Real();
  std::string Text(std::string old);

  const Grammar& grammar_;
  std::mt19937_64 random_;
};

}  // namespace hangdog::fuzz

#endif  // HANGDOG_TESTS_FUZZ_MUTATOR_H_
